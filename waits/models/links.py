from django.db import models

from waits.models.pool import CommWaitPool
from workflows.ids import new_id
from workflows.models import Job
from workflows.sealing import SealedField, opened
from workflows.workspaces.models import Workspace


class Recipient(models.Model):
    """A person whom a wait asks by mail."""

    class Delivery(models.TextChoices):
        PENDING = "pending"
        RETRYING = "retrying"
        SENT = "sent"
        FAILED = "failed"

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    wait = models.ForeignKey(
        CommWaitPool, models.CASCADE, related_name="recipients", db_index=False
    )
    address = models.EmailField()
    # Their links are good while this holds and the wait is open.
    may_answer = models.BooleanField(default=True)
    answered_at = models.DateTimeField(null=True)

    delivery = models.CharField(max_length=8, choices=Delivery, default=Delivery.PENDING)
    attempts = models.PositiveIntegerField(default=0)
    # Why the last attempt failed.
    sealed_error = SealedField()
    error = opened(sealed_error)

    class Meta:
        constraints = [models.UniqueConstraint("wait", "address", name="ezflow_recipient_once")]

    def __str__(self) -> str:
        return self.address


class Link(models.Model):
    """A link that was sent. It has no state: it is good for as long as its target is."""

    # The SHA-256 of its token, in hex.
    digest = models.CharField(primary_key=True, max_length=64, editable=False)
    job = models.ForeignKey(Job, models.CASCADE, related_name="+")
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+", db_index=False)
    kind = models.CharField(max_length=32)
    # The id of a row that its kind knows, such as a recipient.
    target = models.UUIDField()
    # Tells apart the links to one target, such as "approve" and "reject".
    action = models.CharField(max_length=64, blank=True)
