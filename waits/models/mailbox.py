from email import message_from_string, policy
from email.message import EmailMessage
from functools import cached_property

from django.db import models

from workflows.db.encryption import SealedField, decrypted
from workflows.files.file import File
from workflows.files.store import FileStore
from workflows.models import Job

# Lists the ids of its files. The Job keeps those, so the mailbox needs no copy.
ATTACHMENT_HEADER = "X-EzFlow-Attachments"


class MailboxMessage(models.Model):
    """A mail that an embedded installation kept instead of sending."""

    # Null for mail about an account, such as an invitation.
    job = models.ForeignKey(Job, models.CASCADE, null=True, related_name="+")
    address = models.EmailField()
    received_at = models.DateTimeField()
    # The message as it would have gone over the wire.
    sealed_source = SealedField(bound_to="job_id", keeps_links=True)
    source = decrypted(sealed_source)

    @cached_property
    def mime(self) -> EmailMessage:
        return message_from_string(self.source, policy=policy.default)

    def attachments(self) -> list[File]:
        ids = str(self.mime.get(ATTACHMENT_HEADER, "")).split()
        job = self.job if ids else None
        return FileStore(job.workspace_id, job.mode).resolve(ids) if job else []

    def body(self, subtype: str) -> str:
        """Return its "plain" or its "html" part, or "" if it has none."""
        part = self.mime.get_body((subtype,))
        return part.get_content().replace("\r\n", "\n") if part else ""
