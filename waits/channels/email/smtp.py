"""The `smtp` connection. What comes back is POSTed to its `webhookUrl` as raw MIME."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Self

from anymail.inbound import AnymailInboundMessage
from django.http import HttpRequest
from pydantic import BeforeValidator, Field, model_validator

from waits.channels.email.compose import Mail
from waits.channels.email.connection import Host, ReportingConnection
from waits.channels.email.dead_mailboxes import is_dead_mailbox
from waits.channels.email.inbound import read_mail
from waits.channels.email.inbound.mime import parse_mail
from waits.channels.email.reports import Report
from waits.channels.email.smtp_client import DEFAULT_PORTS, Security, SmtpServer
from waits.channels.email.smtp_errors import RecipientRefusedError
from waits.channels.email.suppressions import Reason, suppress
from waits.channels.email.transport import deliver
from waits.events.messages import Outbox
from waits.models import Message
from workflows.definition.fields import Integer, Text
from workflows.engine.effects import FailureKind
from workflows.errors import InvalidError
from workflows.workspaces.connection_kinds import Secret, register_connection


def _blank_as_none(value: Any) -> Any:
    return None if value == "" else value


@register_connection("smtp")
class SmtpConnection(ReportingConnection):
    """Sends mail through any SMTP server."""

    host: Host = Field(description="The server's name or IP address.")
    port: Annotated[Integer, Field(ge=1, le=65535)] | None = Field(
        None, description="If blank, it is 587 for starttls, 465 for tls and 25 for none."
    )
    security: Security = Field(
        "starttls",
        description="How the connection is encrypted. With none, STARTTLS is still used where "
        "the server offers it.",
    )
    username: Text | None = Field(None, description="The login, if the server needs one.")
    password: Annotated[Secret | None, BeforeValidator(_blank_as_none)] = Field(
        None,
        description="The login's password. It is sent only over TLS with a trusted "
        "certificate, unless the server is on the same machine.",
    )

    @model_validator(mode="after")
    def _has_a_whole_login_or_none(self) -> Self:
        if bool(self.username) != bool(self.password):
            raise ValueError("Give both `username` and `password`, or neither.")
        return self

    def send(self, mail: Mail, message: Message, *, opens: bool, clicks: bool) -> str:
        password = self.password.get_secret_value() if self.password else ""
        port = self.port or DEFAULT_PORTS[self.security]
        username, owner = (self.username or "").strip(), (message.workspace_id, message.mode)
        server = SmtpServer(self.host, port, self.security, username, password, owner=owner)
        try:
            deliver(mail, self.sender, server)
        except RecipientRefusedError as error:
            if error.failure_kind is FailureKind.PERMANENT and is_dead_mailbox(error.message):
                suppress(message.workspace_id, message.mode, mail.to, Reason.BOUNCED)
            raise
        return ""

    def load(self, request: HttpRequest, pieces: Iterable[bytes]) -> AnymailInboundMessage:
        mail = parse_mail(pieces)
        if "From" not in mail:
            message = "The body must be one whole mail as raw MIME, beginning with its headers."
            raise InvalidError("invalid_webhook", message)
        return mail

    def read(self, body: AnymailInboundMessage, outbox: Outbox) -> Sequence[Report]:
        return read_mail(body, outbox)
