from django.db import models
from django.db.models import Q

from workflows.db.encryption import SealedField, decrypted
from workflows.models import MAX_KEY_LENGTH, IndexField, Job
from workflows.workspaces.models import Mode, Workspace


class Message(models.Model):
    """What a step sent to a person, by any channel. Its id is the step's `correlationId`."""

    id = models.CharField(primary_key=True, max_length=26, editable=False)
    job = models.ForeignKey(Job, models.CASCADE, related_name="messages")
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+", db_index=False)
    mode = models.CharField(max_length=4, choices=Mode)
    step_id = models.UUIDField()
    node_id = models.CharField(max_length=MAX_KEY_LENGTH)
    index = IndexField()
    communication_type = models.CharField(max_length=32)
    # By name, so that the record outlives the connection.
    connection = models.CharField(max_length=MAX_KEY_LENGTH)
    recipient = models.CharField(max_length=MAX_KEY_LENGTH)
    provider_id = models.CharField(max_length=MAX_KEY_LENGTH, blank=True)
    # When its latest attempt began.
    sent_at = models.DateTimeField()
    # It is not known to have left: it waits to be sent again, or only an operator says that it did.
    unconfirmed = models.BooleanField(default=False, db_default=False)
    # For a provider that may accept a message and throttle it later: the request that sends it
    # again, and the ids under which it was throttled.
    sealed_request = SealedField()
    request = decrypted(sealed_request)
    throttled_ids = models.JSONField(null=True)

    class Meta:
        indexes = [
            # For the console's search.
            models.Index("workspace", "recipient", name="ezflow_message_recipient"),
            models.Index(
                "provider_id", name="ezflow_message_provider", condition=~Q(provider_id="")
            ),
        ]

    def __str__(self) -> str:
        return self.id


class Addressee(models.Model):
    """A name by which a chat provider knows whom a message reached: a number, or a user id."""

    message = models.ForeignKey(Message, models.CASCADE, related_name="+", db_index=False)
    name = models.CharField(max_length=MAX_KEY_LENGTH, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint("message", "name", name="ezflow_addressee_once")]
