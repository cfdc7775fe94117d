"""The `ses` connection. boto3 is an extra and slow to load, so it is imported where used."""

import base64
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from importlib.util import find_spec
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from anymail.inbound import AnymailInboundMessage
from anymail.signals import AnymailTrackingEvent, EventType
from django.http import HttpRequest
from pydantic import Field, StringConstraints
from requests import Response

from waits.channels.email.anymail_internals import ses_backend, ses_events
from waits.channels.email.inbound.envelopes import base64_decoded, read_json, read_text
from waits.channels.email.inbound.mime import parse_mail
from waits.channels.email.inbound.streams import peek
from waits.channels.email.providers import ProviderConnection
from workflows.api.problems import HttpError
from workflows.definition.fields import Key
from workflows.engine.effects import EffectError
from workflows.errors import InvalidError
from workflows.outbound.urls import BaseUrl
from workflows.workspaces.connection_kinds import Secret, register_connection

_TOPIC_CHECK = "Successfully validated SNS topic"
_THROTTLING = re.compile(r"Throttling|TooManyRequests|sending rate exceeded|message quota exceeded")

Region = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[a-z]+(-[a-z]+)+-\d+$")]


@register_connection("ses")
class SesConnection(ProviderConnection):
    """Sends mail through Amazon SES, and receives its events and replies through SNS."""

    region: Region = Field(description="The AWS region, such as eu-west-1.")
    access_key_id: Secret = Field(
        description="The id of an AWS access key that may send mail and confirm SNS subscriptions."
    )
    secret_access_key: Secret = Field(description="The secret of that access key.")
    configuration_set: Key | None = Field(
        None, description="The configuration set that publishes events to SNS."
    )
    api_url: BaseUrl | None = Field(
        None, description="The address of SES, if it is not the region's usual one."
    )
    sns_url: BaseUrl | None = Field(
        None, description="The address of SNS, if it is not the region's usual one."
    )

    no_tracking_attribute = "ses:no-track"
    max_mail_bytes = 40_000_000

    @classmethod
    def unavailable(cls) -> str | None:
        if find_spec("boto3"):
            return None
        return "The `ses` kind needs boto3: install EzFlow with its extra, as `ezflow-engine[ses]`."

    def backend(self) -> Any:
        return ses_backend(_Client(self), configuration_set_name=self.configuration_set)

    def call_aws(self, service: str, method: str, url: str, json_body: bytes = b"") -> Response:
        """Makes a request that is signed with the connection's access key."""
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        headers = {"Content-Type": "application/json"} if json_body else {}
        request = AWSRequest(method, url, headers, json_body)
        keys = self.access_key_id.get_secret_value(), self.secret_access_key.get_secret_value()
        SigV4Auth(Credentials(*keys), service, self.region).add_auth(request)
        return self.session().request(method, url, data=json_body, headers=dict(request.headers))

    def is_throttling(self, response: Response) -> bool:
        said = f"{response.headers.get('x-amzn-ErrorType', '')} {response.text}"
        return response.status_code == HTTPStatus.BAD_REQUEST and bool(_THROTTLING.search(said))

    def load(self, request: HttpRequest, pieces: Iterable[bytes]) -> Any:
        return read_json(pieces, {"Message": _read_message})

    def parse(self, body: Any) -> Sequence[Any]:
        envelope, event = body, body.get("Message")
        if envelope["Type"] == "SubscriptionConfirmation":
            self._confirm_subscription(envelope["TopicArn"], envelope["Token"])
        if envelope["Type"] != "Notification" or str(event).startswith(_TOPIC_CHECK):
            return []
        if event.get("notificationType") == "Received":
            return [_forwarded(event)]
        return ses_events(event, envelope, self.webhook_login)

    def _confirm_subscription(self, topic: str, token: str) -> None:
        """Confirms an SNS subscription in the connection's region, never at its `SubscribeURL`."""
        query = {"Action": "ConfirmSubscription", "TopicArn": topic, "Token": token}
        # Otherwise anyone who sees a notification can unsubscribe by the URL that it carries.
        query["AuthenticateOnUnsubscribe"] = "true"
        base = self.sns_url or f"https://sns.{self.region}.amazonaws.com"
        url = f"{base.rstrip('/')}/?{urlencode(query, quote_via=quote)}"
        try:
            self.call_aws("sns", "GET", url)
        except EffectError as error:
            advice = "The access key needs the permission sns:ConfirmSubscription."
            message = f"The subscription could not be confirmed. {error.message} {advice}"
            raise HttpError(HTTPStatus.BAD_GATEWAY, error.code, message) from None

    def classify_failure(self, event: AnymailTrackingEvent) -> tuple[bool, bool]:
        if event.event_type != EventType.BOUNCED:
            return True, False
        bounce = event.esp_event["bounce"]
        permanent = bounce["bounceType"] == "Permanent"
        # The other subtypes come from a list at SES, which also holds those who complained.
        return permanent, permanent and bounce.get("bounceSubType") in ("General", "NoEmail")

    def is_false_complaint(self, event: AnymailTrackingEvent) -> bool:
        return bool(event.event_type == EventType.COMPLAINED and event.description == "not-spam")

    def bot_reason(self, event: AnymailTrackingEvent) -> str | None:
        details = event.esp_event.get("open") or event.esp_event.get("click") or {}
        return "SES took it for a bot's." if details.get("isBotEvent") == "Likely" else None


def _read_message(pieces: Iterable[bytes]) -> Any:
    """Reads an SNS message, which is JSON inside a string, or a notice in words."""
    start, whole = peek(pieces)
    is_json = start.lstrip().startswith(b"{")
    return read_json(whole, {"content": _read_mail}) if is_json else read_text(whole)


def _read_mail(pieces: Iterable[bytes]) -> AnymailInboundMessage:
    # The field that names the encoding may come later. Base64 has no colon, and every header has.
    start, whole = peek(pieces)
    return parse_mail(whole if b":" in start else base64_decoded(whole))


def _forwarded(event: Any) -> AnymailInboundMessage:
    receipt = event["receipt"]
    if receipt["action"]["type"] != "SNS":
        message = "Give the receipt rule the action that publishes the mail to SNS."
        raise InvalidError("invalid_webhook", message)
    mail = event["content"]
    mail.envelope_sender = event["mail"].get("source")
    mail.envelope_recipient = " ".join(receipt["recipients"])
    return mail


@dataclass(frozen=True)
class _Client:
    """Replaces boto3's client, which reads the machine's AWS settings and opens its own sockets."""

    connection: SesConnection

    def send_email(self, **parameters: Any) -> Any:
        ses = self.connection
        base = ses.api_url or f"https://email.{ses.region}.amazonaws.com"
        url = f"{base.rstrip('/')}/v2/email/outbound-emails"
        body = json.dumps(parameters, default=lambda blob: base64.b64encode(blob).decode()).encode()
        return ses.call_aws("ses", "POST", url, body).json()
