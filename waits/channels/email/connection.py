"""The base classes and field types of the mail connections."""

import re
from collections.abc import Iterable, Sequence
from email.headerregistry import Address
from http import HTTPStatus
from typing import Annotated, Any, ClassVar, TypeAlias

from django.http import HttpRequest, JsonResponse
from django.utils.crypto import constant_time_compare
from pydantic import AfterValidator, Field, SecretStr

from waits.channels.email.anymail_internals import basic_auth_of
from waits.channels.email.compose import Mail, address_of, one_line
from waits.channels.email.reports import Report, store
from waits.events.messages import Outbox
from waits.models import Message
from workflows.api.request_bodies import body_pieces
from workflows.definition.addresses import parse_address
from workflows.definition.values import is_plain_text
from workflows.workspaces.connection_kinds import ConnectionKind, Incoming, Secret

MAX_INBOUND_BYTES = 50 * 2**20
WEBHOOK_USER = "ezflow"
PASSWORD_HINT = (
    "Make one up, of 16 to 200 letters, digits, dots, hyphens and underscores. "
    f"Give the provider the webhook URL as https://{WEBHOOK_USER}:PASSWORD@…"
)

# With a "+" and a reference, it fills the 64 characters that an address has before its "@".
_MAX_REPLY_NAME = 23
_NAMED = re.compile(r"([^<>]{0,200})<([^<>]*)>")


def _address(text: str) -> str:
    try:
        return parse_address(text)
    except ValueError:
        raise ValueError("It must hold one email address, such as news@example.com.") from None


def _sender(text: str) -> str:
    named = _NAMED.fullmatch(text.strip())
    if not (named and is_plain_text(named[1])):
        return _address(text)
    return str(Address(one_line(named[1]).strip('"'), addr_spec=_address(named[2])))


def _reply_address(text: str) -> str:
    name = _address(text).partition("@")[0]
    if "+" in name or len(name) > _MAX_REPLY_NAME:
        raise ValueError(f'Before its "@" it may have {_MAX_REPLY_NAME} characters, and no "+".')
    return _address(text)


def _password(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[A-Za-z0-9._~-]{16,200}", secret.get_secret_value()):
        raise ValueError('It goes into a URL: use 16 to 200 letters, digits, ".", "_", "~" or "-".')
    return secret


def _host(text: str) -> str:
    if not re.fullmatch(r"[\w.:-]{1,253}", text.strip()) or text.count(":") == 1:
        raise ValueError("It must be only a host's name or address, with no scheme or port.")
    return text.strip()


Host: TypeAlias = Annotated[str, AfterValidator(_host)]
Sender: TypeAlias = Annotated[str, AfterValidator(_sender)]
ReplyAddress: TypeAlias = Annotated[str, AfterValidator(_reply_address)]
WebhookPassword: TypeAlias = Annotated[Secret, AfterValidator(_password)]


class EmailConnection(ConnectionKind):
    sender: Sender = Field(alias="from", description="The sender, such as Shop <shop@example.com>.")
    reply_to: ReplyAddress | None = Field(
        None,
        description="The address that receives replies, such as reply@in.example.com. Each "
        "mail adds a reference to it, so the part before the @ may have at most 23 "
        "characters.",
    )

    # The provider adds the pixel and rewrites the links, unless it is asked not to.
    tracks: ClassVar[bool] = False
    # Marks a link that the provider must leave alone, where it can't be asked to.
    no_tracking_attribute: ClassVar[str] = ""
    # Whether filters and link scanners lie between it and the reader.
    passes_scanners: ClassVar[bool] = True

    # The provider's limit on a whole mail, as it is encoded. An SMTP server has its own.
    max_mail_bytes: ClassVar[int | None] = None

    @property
    def sender_name(self) -> str:
        address = address_of(self.sender)
        return self.sender.removesuffix(f"<{address}>").strip(' "')

    def send(self, mail: Mail, message: Message, *, opens: bool, clicks: bool) -> str:
        """Sends a mail and returns the provider's id, if any. The flags ask for its tracking."""
        raise NotImplementedError


class ReportingConnection(EmailConnection):
    """A mail connection whose `webhookUrl` receives delivery reports and replies."""

    webhook_password: WebhookPassword | None = Field(None, description=PASSWORD_HINT)

    webhook_methods = ("POST",)
    reads_own_body = True
    max_body_bytes: ClassVar[int] = MAX_INBOUND_BYTES
    # Amazon SNS sends its credentials only after this challenge.
    challenge = 'Basic realm="EzFlow"'

    @property
    def webhook_login(self) -> str | None:
        password = self.webhook_password
        return None if password is None else f"{WEBHOOK_USER}:{password.get_secret_value()}"

    def is_authentic(self, incoming: Incoming) -> bool:
        given = basic_auth_of(incoming.request)
        login = self.webhook_login
        return bool(given and login and constant_time_compare(given, login))

    def receive(self, incoming: Incoming) -> JsonResponse:
        row, request = incoming.connection, incoming.request
        body = self.load(request, body_pieces(request, self.max_body_bytes))
        reports = self.read(body, Outbox(row.workspace_id, row.mode, row.name))
        accepted = store(reports, once=self.signature_token(body))
        counts = {"accepted": accepted, "repeated": len(reports) - accepted}
        # Mailgun takes no other status for a success.
        return JsonResponse(counts, status=HTTPStatus.OK)

    def load(self, request: HttpRequest, pieces: Iterable[bytes]) -> Any:
        """Parses the body of a request that has the password, and keeps no attachment."""
        raise NotImplementedError

    def read(self, body: Any, outbox: Outbox) -> Sequence[Report]:
        """Reads what a loaded body reports about the messages in `outbox`."""
        raise NotImplementedError

    def signature_token(self, body: Any) -> str | None:
        """Returns the signature's single-use value, if the signature doesn't cover the body."""
        return None
