import secrets
import uuid

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from workflows.db.encryption import SealedField, decrypted
from workflows.db.rows import QuickModel
from workflows.definition.values import MAX_KEY_LENGTH
from workflows.workspaces.actors import Route
from workflows.workspaces.scopes import Scope

DEFAULT_BUDGET = 6_000
MAX_BUDGET = 1_000_000_000


class Mode(models.TextChoices):
    LIVE = "live"
    TEST = "test"


class Role(models.TextChoices):
    OWNER = "owner"
    OPERATOR = "operator"
    APPROVER = "approver"


class Workspace(QuickModel):
    slug = models.SlugField(max_length=63, unique=True)
    name = models.CharField(max_length=200)
    budget = models.PositiveIntegerField(
        default=DEFAULT_BUDGET,
        validators=[MinValueValidator(1), MaxValueValidator(MAX_BUDGET)],
        help_text="Starts, link uses and events a minute.",
    )
    # What recipients see. See `look`.
    color = models.CharField(max_length=7, blank=True, default="")
    language = models.CharField(max_length=35, default="en")
    logo_digest = models.CharField(max_length=64, blank=True, default="")
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.slug


class WorkspaceLogo(models.Model):
    """It has a table of its own, since every request reads its workspace's row."""

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, related_name="+")
    content = models.BinaryField()


class Member(models.Model):
    """`email` is who the member is. The account only signs in, and its own address may change."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="members")
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="ezflow_memberships",
    )
    email = models.EmailField()
    role = models.CharField(max_length=8, choices=Role, default=Role.APPROVER)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["workspace", "email"], name="ezflow_member_once")
        ]

    def __str__(self) -> str:
        return self.email


class ApiKey(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="keys")
    mode = models.CharField(max_length=4, choices=Mode)
    prefix = models.CharField(max_length=16, help_text="The key's public beginning.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    name = models.CharField(max_length=100, blank=True, default="", db_default="")
    # Separated by spaces.
    scopes = models.CharField(max_length=100, default=Scope.ADMIN.value, db_default="admin")
    created_at = models.DateTimeField(auto_now_add=True)
    # Up to a minute before the last call, so that a busy key is not written at each one.
    last_used_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return self.prefix


def new_challenge() -> str:
    return secrets.token_hex(16)


class Domain(models.Model):
    class Proof(models.TextChoices):
        DNS = "dns", "DNS record"
        OPERATOR = "operator", "Trusted by the operator"

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="domains")
    name = models.CharField(max_length=253)
    challenge = models.CharField(max_length=32, default=new_challenge, editable=False)
    verified_at = models.DateTimeField(null=True, blank=True)
    verified_by = models.CharField(max_length=8, choices=Proof, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name = "sending domain"
        constraints = [
            models.UniqueConstraint(fields=["workspace", "name"], name="ezflow_domain_once")
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def record_name(self) -> str:
        return f"_ezflow.{self.name}"

    @property
    def record_value(self) -> str:
        return f"ezflow-verification={self.challenge}"


def new_public_id() -> str:
    return secrets.token_urlsafe(32)


class Connection(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="connections")
    mode = models.CharField(max_length=4, choices=Mode)
    name = models.CharField(max_length=64)
    kind = models.CharField(max_length=32)
    # Names it in its webhook URL.
    public_id = models.CharField(max_length=43, unique=True, default=new_public_id, editable=False)
    sealed_settings = SealedField(bound_to="public_id")
    # How fast its calls may go, as {"limit": 14, "per": "PT1S"}. Null leaves that to be learnt.
    rate = models.JSONField(null=True, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)

    # As they were given, secrets and all. `connections.settings_of` gives them typed and masked.
    raw_settings = decrypted(sealed_settings)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["workspace", "mode", "name"], name="ezflow_connection_once"
            )
        ]

    def __str__(self) -> str:
        return self.name


class Change(models.Model):
    """An entry in a workspace's log of changes. It is never changed or pruned."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="changes", db_index=False)
    at = models.DateTimeField(default=timezone.now)
    route = models.CharField(max_length=8, choices=Route)
    # Text and not a foreign key, so that the entry outlives the account or the key.
    actor = models.CharField(max_length=MAX_KEY_LENGTH, blank=True)
    description = models.TextField()

    class Meta:
        indexes = [models.Index("workspace", "id", name="ezflow_change_listing")]

    def __str__(self) -> str:
        return self.description


class Invitation(models.Model):
    """An offer of membership. It gives no right at all until it is accepted."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="invitations")
    email = models.EmailField()
    role = models.CharField(max_length=8, choices=Role)
    # Null if the installation's operator sent it from the command line.
    sender = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+"
    )
    # The SHA-256 of its link's token.
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    accepted_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["workspace", "email"], name="ezflow_invitation_once")
        ]

    def __str__(self) -> str:
        return self.email


class Identity(models.Model):
    """Who an account is to a single sign-on provider."""

    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="ezflow_identities"
    )
    issuer = models.CharField(max_length=255)
    subject = models.CharField(max_length=255)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["issuer", "subject"], name="ezflow_subject_once"),
            models.UniqueConstraint(fields=["issuer", "user"], name="ezflow_identity_once"),
        ]
