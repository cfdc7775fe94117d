"""The log of the last requests to each connection's `webhookUrl`."""

from django.db import models

from workflows.db.encryption import SealedField, decrypted
from workflows.errors import UnreadableError
from workflows.ids import new_id
from workflows.workspaces.models import Connection, Mode, Workspace


class WebhookRequest(models.Model):
    """What became of one request. It keeps neither the body nor the headers."""

    class Outcome(models.TextChoices):
        TAKEN = "taken"
        IGNORED = "ignored"
        REFUSED = "refused"

    id = models.BigAutoField(primary_key=True)
    # What the reason is sealed to, since the id is known only after the insert.
    key = models.UUIDField(default=new_id, editable=False)
    # No constraints, so that a request under way can't fail a deletion. Pruning takes the strays.
    workspace = models.ForeignKey(
        Workspace, models.CASCADE, related_name="+", db_index=False, db_constraint=False
    )
    connection = models.ForeignKey(
        Connection, models.CASCADE, related_name="requests", db_index=False, db_constraint=False
    )
    mode = models.CharField(max_length=4, choices=Mode)
    at = models.DateTimeField()
    outcome = models.CharField(max_length=8, choices=Outcome)
    # The HTTP status that it was answered with.
    status = models.PositiveSmallIntegerField()
    # The cause, which is one of our own fixed words.
    code = models.CharField(max_length=64)
    # It may quote run data.
    sealed_reason = SealedField(bound_to="key")
    reason = decrypted(sealed_reason)

    class Meta:
        indexes = [models.Index("connection", "code", "id", name="ezflow_request_by_cause")]

    @property
    def readable_reason(self) -> str:
        """The reason, or why it can't be decrypted."""
        try:
            return str(self.reason)
        except UnreadableError as error:
            return error.message
