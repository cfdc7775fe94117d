from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator, Field

from waits.nodes.language import LanguageField, language_data
from waits.nodes.messages import MessageNode, choosable
from workflows.definition.fields import (
    Address,
    ConnectionName,
    Escape,
    Label,
    Retry,
    Schema,
    Templated,
    Text,
    checked_key_text,
)
from workflows.definition.files import Attachments, attached_files, why_not_savable
from workflows.definition.graph import Graph
from workflows.definition.node import FieldDiagnostic, StepRun
from workflows.definition.outcomes import Call, RetryPolicy
from workflows.definition.registry import register_node
from workflows.definition.send_window import SendWindow, within

SEND_EMAIL = "send_email"
KINDS = ("smtp", "mailbox", "postmark", "mailgun", "ses")


class MailButton(Schema):
    label: Templated[Annotated[Text, Field(min_length=1, max_length=100)]]
    """What the person reads."""
    action: Templated[Annotated[Label, AfterValidator(checked_key_text), AfterValidator(choosable)]]
    """The label of the edge that a press chooses."""


@register_node("SEND_EMAIL")
class SendEmail(MessageNode):
    """Sends one mail to one person, over one of the workspace's connections."""

    connection: Templated[ConnectionName]
    """An `smtp`, `mailbox`, `postmark`, `mailgun` or `ses` connection."""
    to: Templated[Address]
    """One bare address. For several people, use a loop."""
    subject: Templated[Annotated[Text, Field(max_length=1000)]]
    """Line breaks become spaces."""
    text: Templated[Text] | None = None
    """Give this, `html` or both. The missing one is made from the other."""
    html: Annotated[Templated[Text], Escape("html")] | None = None
    """Data in it is escaped."""
    buttons: Templated[Annotated[list[MailButton], Field(max_length=10)]] | None = None
    """They follow the body."""
    attachments: Attachments = []
    """Up to 20 files, of 25 MB together. A provider may take less."""
    track: Templated[bool] = True
    """Tracks opens and clicks, and adds one-click unsubscribe."""
    transactional: Templated[bool] = False
    """Sends even to someone who has unsubscribed."""
    send_window: SendWindow | None = None
    """The hours in which it may leave. The step waits for them."""
    retry: Retry | None = None
    """By default 5 attempts, and what surely was not sent is tried for 24 hours."""
    language: LanguageField = None
    """The language of the unsubscribe link and the buttons' pages, such as `de`. By default,
    or if it is unknown, the workspace's."""

    communication_type = "email"
    connection_kinds = KINDS

    def check(self, graph: Graph) -> Iterator[FieldDiagnostic]:
        if self.text is None and self.html is None:
            yield FieldDiagnostic("text", "Give `text`, `html` or both.")
        if problem := why_not_savable(self.attachments):
            yield FieldDiagnostic("attachments", problem)

    def run(self, run: StepRun) -> Call:
        run.directory.require_connection(self.connection, *KINDS)
        request = {
            "connection": self.connection,
            "to": self.to,
            "subject": self.subject,
            "text": self.text or "",
            "html": self.html or "",
            "buttons": [dict(button) for button in self.buttons or ()],
            "track": self.track,
            "transactional": self.transactional,
            **language_data(self.language),
        }
        if files := attached_files(self.id, self.attachments, run):
            request["attachments"] = files
        request |= within(self.send_window, run.definition.zone)
        return Call(SEND_EMAIL, request, self.retry.policy() if self.retry else RetryPolicy())
