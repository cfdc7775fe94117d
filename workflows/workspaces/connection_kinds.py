"""The kinds of connection. A kind is the schema of its settings, and what it does with them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from types import MappingProxyType
from typing import Annotated, Any, ClassVar, NamedTuple, TypeAlias, get_args

from django.http import HttpRequest, HttpResponseBase
from pydantic import BeforeValidator, ConfigDict, SecretStr

from workflows.definition.fields import Schema, scalar_as_text
from workflows.definition.values import Json, is_plain_text
from workflows.registries import Registry
from workflows.workspaces.models import Connection


def _clean_secret(value: Any) -> Any:
    text = scalar_as_text(value)
    if not isinstance(text, str):
        return value
    if not text.strip():
        raise ValueError("It can't be empty.")
    if not is_plain_text(text.strip()):
        raise ValueError("It can't hold line breaks or other control characters.")
    return text.strip()


# Masked wherever it is printed, and `writeOnly` in JSON Schema. No validator may quote one.
Secret: TypeAlias = Annotated[SecretStr, BeforeValidator(_clean_secret)]


class Preset(NamedTuple):
    """Settings for one vendor, all but the secrets, which the console's form can start from."""

    label: str
    instructions: str
    settings: dict[str, Json]


@dataclass(repr=False)
class RequestNote:
    """What a kind has made of a request. The log of last requests shows it to the owners.

    A `code` is one of a few fixed words, since the log keeps some requests of each.
    """

    outcome: str = "taken"
    code: str = "taken"
    reason: str = "It was authentic, and was read."

    def taken(self, reason: str) -> None:
        self.outcome, self.code, self.reason = "taken", "taken", reason

    def ignored(self, code: str, reason: str) -> None:
        self.outcome, self.code, self.reason = "ignored", code, reason

    def refused(self, code: str, reason: str) -> None:
        self.outcome, self.code, self.reason = "refused", code, reason


@dataclass(frozen=True, repr=False)
class Incoming:
    """A request to a connection's `webhookUrl`.

    Unless the kind `reads_own_body`, `request.body` is read, and within its limit.
    """

    connection: Connection
    request: HttpRequest
    note: RequestNote = field(default_factory=RequestNote)


class SocketStatus(NamedTuple):
    """The status of a connection that listens to its provider over a socket."""

    # "connected", "connecting", "down" or "refused".
    state: str
    # Why it is down or refused, or "".
    error: str
    since: datetime


class ConnectionKind(Schema):
    """Subclass it with the settings as fields, and register it with `register_connection`.

    The console's form shows the subclass's docstring, and each field's description.
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    # The methods that its `webhookUrl` takes. With none it has no such URL.
    webhook_methods: ClassVar[tuple[str, ...]] = ()
    # If true, nothing is read for it: `is_authentic` sees the headers, and `receive` the stream.
    reads_own_body: ClassVar[bool] = False
    # The WWW-Authenticate header of its 401.
    challenge: ClassVar[str] = "Signature"
    presets: ClassVar[Mapping[str, Preset]] = {}

    @classmethod
    def unavailable(cls) -> str | None:
        """Say why this installation can't use the kind, or return None if it can."""
        return None

    @classmethod
    def socket_status(cls, connection: Connection) -> SocketStatus | None:
        """Return the status of the connection's socket, or None if it has none."""
        return None

    def secrets(self) -> list[str]:
        """List the values to hide if the other side repeats them in its answer."""
        return list(_secrets_in(self.model_dump()))

    def www_authenticate(self) -> str:
        """Return `challenge`. Override this where the header depends on the settings."""
        return self.challenge

    def is_authentic(self, incoming: Incoming) -> bool:
        """Tell whether the provider sent it. `receive` sees no request that fails this."""
        return False

    def receive(self, incoming: Incoming) -> HttpResponseBase:
        """Store what the request says before answering. A raised `EzFlowError` refuses it."""
        raise NotImplementedError


def holds_secret(annotation: Any) -> bool:
    return annotation is SecretStr or any(map(holds_secret, get_args(annotation)))


def _secrets_in(value: Any) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, dict):
        for item in value.values():
            yield from _secrets_in(item)


_kinds = Registry[type[ConnectionKind]]("connection kind")
register_connection = _kinds.decorator


def connection_kinds() -> Mapping[str, type[ConnectionKind]]:
    return MappingProxyType(_kinds)
