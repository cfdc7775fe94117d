"""The `mailbox` connection, which sends to the local mailbox."""

from django.conf import settings
from pydantic import Field

from waits.channels.email.compose import Mail
from waits.channels.email.connection import EmailConnection, ReplyAddress, Sender
from waits.channels.email.transport import Mailbox, deliver
from waits.models import Message
from workflows.workspaces.connection_kinds import register_connection


@register_connection("mailbox")
class MailboxConnection(EmailConnection):
    """Keeps mail on EzFlow's mailbox page and sends none. It is for trying things out."""

    sender: Sender = Field(
        "EzFlow <ezflow@example.com>", alias="from", description="The sender that the mail shows."
    )
    reply_to: ReplyAddress = Field("reply@example.com", description="The address for replies.")

    passes_scanners = False

    @classmethod
    def unavailable(cls) -> str | None:
        if settings.EZFLOW_MAILBOX:
            return None
        return "Only an embedded installation with no EMAIL_URL has a mailbox. Use `smtp`."

    def send(self, mail: Mail, message: Message, *, opens: bool, clicks: bool) -> str:
        deliver(mail, self.sender, Mailbox(message.job_id))
        return ""
