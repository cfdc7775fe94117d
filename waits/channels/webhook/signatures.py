"""A `webhook` connection's `signature`: which scheme it uses, with that scheme's settings."""

import re
from typing import Literal, Self

from django.http import HttpRequest
from pydantic import Field, model_validator
from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

from waits.channels.webhook import schemes
from workflows.definition.fields import Schema
from workflows.workspaces.connection_kinds import Incoming
from workflows.workspaces.connections import webhook_url

# The settings that a scheme takes, besides its name.
_SETTINGS = {
    "hmac-sha256": {"header", "encoding", "prefix"},
    "hmac-sha1": {"header", "encoding", "prefix"},
    "token": {"header", "prefix"},
}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class Signature(Schema):
    scheme: Literal[
        "standard-webhooks",
        "stripe",
        "slack",
        "twilio",
        "hmac-sha256",
        "hmac-sha1",
        "token",
        "basic",
    ] = Field(
        description="How the vendor proves that a request is theirs. Svix uses standard-webhooks. "
        "An hmac signs the body, a token is a fixed header, and basic is a user and a password."
    )
    header: str = Field(
        "", description="For hmac and token only: the header that holds it, such as X-Signature."
    )
    encoding: Literal["hex", "base64"] = Field(
        "hex", description="For hmac only: how the signature is written."
    )
    prefix: str = Field(
        "", description="For hmac and token only: what comes before it, such as sha256= or Bearer."
    )

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        allowed = _SETTINGS.get(self.scheme, set())
        if extra := sorted(self.model_fields_set - allowed - {"scheme"}):
            raise ValueError(f'The scheme "{self.scheme}" takes no `{extra[0]}`. Remove it.')
        if allowed and not _HEADER_NAME.fullmatch(self.header):
            held = "token" if self.scheme == "token" else "signature"
            raise ValueError(f"Give the `header` that holds the {held}, by its name alone.")
        return self

    def check_secret(self, secret: str) -> None:
        if self.scheme == "basic" and not secret.strip(":"):
            raise ValueError("It must be the user name, a colon and the password.")
        if self.scheme == "standard-webhooks":
            try:
                Webhook(secret)
            except (ValueError, EmptyWebhookSecretError):
                raise ValueError('It must be "whsec_" and then base64.') from None
        # What an unset variable leaves of "Bearer $TOKEN" or "whsec_$KEY", which anyone can guess.
        if secret.lower() in ("bearer", "whsec_"):
            raise ValueError("It is only a prefix. Give the whole secret.")

    def verify(self, incoming: Incoming, secret: str) -> None:
        """Raise `NotAuthenticError` unless the request comes from someone who has the secret."""
        request = incoming.request
        match self.scheme:
            case "standard-webhooks":
                schemes.standard_webhooks(request, secret)
            case "stripe":
                schemes.stripe(request, secret)
            case "slack":
                schemes.slack(request, secret)
            case "twilio":
                schemes.twilio(request, secret, str(webhook_url(incoming.connection)))
            case "basic":
                schemes.basic(request, secret)
            case "token":
                schemes.token(request, secret, self._given(request))
            case _:
                signature = schemes.decoded(self._given(request), self.encoding)
                schemes.body_hmac(request, secret, signature, self.scheme.removeprefix("hmac-"))

    def _given(self, request: HttpRequest) -> str:
        return schemes.header(request, self.header).removeprefix(self.prefix).strip()
