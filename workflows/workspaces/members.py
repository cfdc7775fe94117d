import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from operator import or_
from typing import Any

from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.db.models import Q, QuerySet
from django.db.models.signals import pre_delete
from django.dispatch import receiver

from workflows.definition.addresses import (
    MAX_ADDRESS_LENGTH,
    normalize_address,
    parse_address,
    spellings,
)
from workflows.errors import ConflictError, InvalidError, NotFoundError
from workflows.workspaces.change_log import log_change
from workflows.workspaces.host_project import is_host_project
from workflows.workspaces.models import Identity, Invitation, Member, Role, Workspace

# The length of a login name in Django's own user model.
_MAX_USERNAME = 150


def clean_address(address: str) -> str:
    """Return an address in its normal form, or refuse it."""
    try:
        return parse_address(address, allow_localhost=True)
    except ValueError:
        message = f"{address[:MAX_ADDRESS_LENGTH]!r} is not an email address."
        raise InvalidError("invalid_address", message) from None


def check_role(role: str) -> str:
    if role not in Role.values:
        raise InvalidError(
            "invalid_role", f"{role!r} is not a role: use one of {', '.join(Role.values)}."
        )
    return role


@transaction.atomic
def add_member(
    workspace: Workspace, email: str, role: str | None = None, *, user: Any = None
) -> Member:
    """Add a member, an approver by default, or change the role or account of an existing one.

    Without `user`, the member is tied to the account that has this address, if that account can
    be trusted to own it. If no account has the address, one is created.
    """
    email = clean_address(email)
    if role is not None:
        check_role(role)
    member, created = Member.objects.get_or_create(
        workspace=workspace, email=email, defaults={"role": role or Role.APPROVER}
    )
    if created:
        log_change(workspace.id, f"Added {member} as an {member.role}.")
        # Or its link would let them back in after they are removed.
        workspace.invitations.filter(email=email, accepted_at=None).delete()
    set_role(member, role or member.role)
    if account := user or member.user or _account_to_tie(email):
        tie_account(member, account)
    return member


@transaction.atomic
def set_role(member: Member, role: str) -> None:
    if Member.objects.filter(id=member.id).exclude(role=role).update(role=role):
        log_change(member.workspace_id, f"Changed {member} from {member.role} to {role}.")
        if role != Role.OWNER:
            _revoke_invitations_from(member)
    member.role = role


def _revoke_invitations_from(member: Member) -> None:
    """Revoke what a former owner has sent, so that it stays void if they are an owner again."""
    if member.user is None or getattr(member.user, "is_superuser", False):
        return
    sent = Invitation.objects.filter(
        workspace_id=member.workspace_id, sender=member.user, accepted_at=None
    )
    for invitation in sent.order_by("email"):
        invitation.delete()
        what = f"Revoked the invitation of {invitation}, since {member} is no longer an owner."
        log_change(member.workspace_id, what)


@transaction.atomic
def tie_account(member: Member, user: Any) -> None:
    """Let `user` sign in as this member. The caller vouches that they are the same person."""
    if member.user_id == user.pk:
        return
    if other := Member.objects.filter(workspace_id=member.workspace_id, user=user).first():
        message = f"The account for {member} is already the member {other}, and would vote twice."
        raise ConflictError("already_member", f"{message} Remove that member first.")
    member.user = user
    member.save(update_fields=["user"])
    log_change(member.workspace_id, f"Tied {member} to the account {user.get_username()}.")


@transaction.atomic
def remove_member(workspace: Workspace, email: str) -> None:
    # By the exact text first: 0.1.0 let in members whose addresses would now be refused.
    members = Member.objects.filter(workspace=workspace)
    member = members.filter(email=email.strip().lower()).first()
    member = member or members.filter(email=clean_address(email)).first()
    if member is None:
        raise NotFoundError(
            "member_not_found", f"{email} is not a member of workspace {workspace.slug!r}."
        )
    member.delete()
    log_change(workspace.id, f"Removed {member}, who was an {member.role}.")
    _revoke_invitations_from(member)


@receiver(pre_delete, sender=settings.AUTH_USER_MODEL)
def _log_memberships_lost(instance: Any, **_: Any) -> None:
    """Log the memberships that go with a deleted account."""
    for member in Member.objects.filter(user=instance):
        description = f"Removed {member}, who was an {member.role}, by deleting their account."
        log_change(member.workspace_id, description)


def unconfirmed_memberships(user: Any) -> QuerySet[Member]:
    """Find the members that have no account, and have an address that `user` claims."""
    claimed = [normalize_address(getattr(user, field) or "") for field in _address_fields()]
    return Member.objects.filter(user=None, email__in=claimed)


def lock_members(workspace: Workspace) -> None:
    """Make other changes to the workspace's owners and invitations wait for this transaction."""
    Workspace.objects.select_for_update(no_key=True).get(id=workspace.id)


@contextmanager
def keeping_an_owner(workspace: Workspace) -> Iterator[None]:
    """Undo and refuse a change that takes away the last owner who can sign in."""

    def owners_left() -> tuple[bool, bool]:
        """Tell whether any owner can sign in, and whether any at least has an active account."""
        owners = workspace.members.filter(role=Role.OWNER).select_related("user")
        active = [owner.user for owner in owners if owner.user and owner.user.is_active]
        return any(map(can_sign_in, active)), bool(active)

    with transaction.atomic():
        # Or two owners could each remove the other.
        lock_members(workspace)
        before = owners_left()
        yield
        if owners_left() < before:
            message = (
                "This is the workspace's last owner who can sign in. Make someone else an owner "
                "first, and have them log in."
            )
            raise ConflictError("last_owner", message)


def can_sign_in(user: Any) -> bool:
    """Tell whether an account is known to have a working way to log in."""
    if not user.is_active:
        return False
    if is_host_project():
        # A host may log its users in by any means.
        return bool(user.has_usable_password() or user.last_login)
    if settings.EZFLOW_PASSWORD_LOGIN and user.has_usable_password():
        return True
    return Identity.objects.filter(user=user, issuer=settings.EZFLOW_OIDC_ISSUER).exists()


def _address_fields() -> list[str]:
    """List the user model's fields that can hold an address, the login name first."""
    model = get_user_model()
    text_fields = {f.name for f in model._meta.fields if isinstance(f, models.CharField)}
    names = (model.USERNAME_FIELD, model.get_email_field_name())
    return [name for name in names if name in text_fields]


def _account_to_tie(email: str) -> Any:
    """Find or create the account for an address. None if the one that claims it has to prove it."""
    user = find_account(email)
    if user is None:
        return _create_account(email)
    is_staff = getattr(user, "is_staff", False) or getattr(user, "is_superuser", False)
    return user if is_staff or not is_host_project() else None


def claims_address(email: str) -> Q:
    """Build the condition that an account has this address, as its login name or its email."""
    return reduce(or_, (_has_address(field, email) for field in _address_fields()), Q(pk__in=[]))


def _has_address(field: str, email: str) -> Q:
    return reduce(or_, (Q(**{f"{field}__iexact": each}) for each in spellings(email)))


def find_account(email: str) -> Any:
    for field in _address_fields():
        users = get_user_model()._default_manager.filter(_has_address(field, email))[:2]
        if len(users) > 1:
            raise ConflictError(
                "ambiguous_account",
                f"More than one account has the address {email}. Give each its own address.",
            )
        if users:
            return users[0]
    return None


def new_account(email: str) -> Any:
    """Build an unsaved account with no password, whose login name is its address."""
    user = get_user_model()(**dict.fromkeys(_address_fields(), email))
    if len(email) > _MAX_USERNAME and not is_host_project():
        # They log in by their address all the same.
        user.username = hashlib.sha256(email.encode()).hexdigest()
    user.set_unusable_password()
    return user


def _create_account(email: str) -> Any:
    """Create an account with no password. None if a host's user model doesn't allow it."""
    user = new_account(email)
    # Standalone, any address will do. Django's rule for login names would refuse an apostrophe.
    if is_host_project():
        try:
            user.full_clean()
        except ValidationError:
            return None
    user.save()
    return user
