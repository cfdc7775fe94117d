"""Stand-ins for Postmark, Mailgun and Amazon SES."""

import base64
import email
import email.policy
import hmac
import json
import secrets
import time
from dataclasses import replace
from urllib.parse import urlencode

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.channels.contract import Provider, Sent, Webhook
from tests.email.incoming import KIM, answer
from tests.support.http import reply
from tests.support.mail import FORM

PASSWORD = "a-webhook-password"
BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
PAGE = "https://example.com/parcel"
# Some minutes after the tests' mail is sent.
LATER, LATER_SECONDS = "2027-01-04T09:30:00Z", 1799055000


def basic(login=f"ezflow:{PASSWORD}"):
    return {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}


class MailProvider(Provider):
    """The `echo` of its `Sent` has the `metadata`, `headers` and `html`, and what is `tracked`."""

    stages = ("delivered", "opened", "clicked", "replied")
    failure = "bounced"
    recipients = (KIM, "lee@example.org")

    def settings(self):
        shared = {"from": "Shöp <shop@example.com>", "replyTo": "reply@in.example.com"}
        return shared | {"webhookPassword": PASSWORD, "apiUrl": self.server.url} | self.credentials

    @property
    def secrets(self):
        return (PASSWORD, *(value for value in self.credentials.values() if "secret" in value))

    def node(self, to, text):
        return {"type": "SEND_EMAIL", "to": to, "subject": "Hello", "text": text}

    def report(self, sent, stage, **details):
        echo = sent.echo or {"metadata": {}, "headers": {"reply-to": "reply@in.example.com"}}
        if stage != "replied":
            return self.tracking(sent, echo["metadata"], stage, details)
        headers = {"to": echo["headers"]["reply-to"], "Message_ID": f"<re-{sent.id}@example.org>"}
        return self.inbound(answer(**headers | details))

    def authentic(self, body):
        return Webhook(body if isinstance(body, bytes) else json.dumps(body).encode(), basic())

    def forgeries(self, webhook):
        logins = ("ezflow:wrong", "ezflow:", f"other:{PASSWORD}", "None")
        return [replace(webhook, headers=basic(login)) for login in logins]


def _echo(metadata, headers, html, tracked=None):
    headers = {name.lower(): value for name, value in headers}
    return {"metadata": metadata, "headers": headers, "html": html, "tracked": tracked}


def _text(mail):
    return mail.get_payload(decode=True).decode()


class Postmark(MailProvider):
    kind = "postmark"
    credentials = {"serverToken": "secret-server-token"}
    records = {
        "delivered": {"RecordType": "Delivery", "DeliveredAt": LATER},
        "opened": {"RecordType": "Open", "ReceivedAt": LATER, "UserAgent": BROWSER},
        "clicked": {"RecordType": "Click", "ReceivedAt": LATER, "OriginalLink": PAGE},
        "bounced": {"RecordType": "Bounce", "Type": "HardBounce", "Details": "550 No such user"},
        "soft": {"RecordType": "Bounce", "Type": "SoftBounce", "Details": "Mailbox full"},
        "blocked": {"RecordType": "Bounce", "Type": "Blocked", "Details": "Looks like spam"},
        "complained": {"RecordType": "SpamComplaint", "Type": "SpamComplaint"},
        "prefetched": {"RecordType": "Open", "ReceivedAt": LATER, "UserAgent": "Mozilla/5.0"},
    }

    def read(self, request, id):
        assert request.path == "/email"
        mail = request.json
        headers = [("Reply-To", mail["ReplyTo"]), *(h.values() for h in mail["Headers"])]
        tracked = (mail["TrackOpens"], mail["TrackLinks"] != "None")
        echo = _echo(mail["Metadata"], headers, mail.get("HtmlBody"), tracked)
        return Sent(mail["To"], mail["TextBody"], id, echo)

    def is_authorized(self, request):
        return request.headers["X-Postmark-Server-Token"] == self.credentials["serverToken"]

    def acceptance(self, sent):
        return reply(200, {"To": sent.to, "MessageID": sent.id, "ErrorCode": 0, "Message": "OK"})

    def tracking(self, sent, metadata, stage, details):
        about = {"MessageID": sent.id, "Recipient": sent.to, "Metadata": metadata}
        return self.authentic(about | self.records[stage] | details)

    def inbound(self, mail):
        others = [(k, v) for k, v in mail.items() if k not in ("From", "To", "Subject")]
        return self.authentic(
            {
                "FromFull": {"Email": KIM, "Name": "Kim"},
                "ToFull": [{"Email": mail["To"]}],
                "OriginalRecipient": mail["To"],
                "Subject": mail["Subject"],
                "TextBody": _text(mail),
                "Headers": [{"Name": name, "Value": value} for name, value in others],
            }
        )


class Mailgun(MailProvider):
    kind = "mailgun"
    credentials = {"apiKey": "secret-api-key", "webhookSigningKey": "secret-signing-key"}
    records = {
        "delivered": {"event": "delivered"},
        "opened": {"event": "opened", "client-info": {"user-agent": BROWSER, "bot": ""}},
        "clicked": {"event": "clicked", "url": PAGE},
        "bounced": {"event": "failed", "severity": "permanent", "reason": "bounce"},
        "soft": {"event": "failed", "severity": "temporary", "reason": "generic"},
        "blocked": {"event": "failed", "severity": "permanent", "reason": "espblock"},
        "complained": {"event": "complained"},
        "prefetched": {"event": "opened", "client-info": {"user-agent": BROWSER, "bot": "apple"}},
    }

    def read(self, request, id):
        assert request.path == "/example.com/messages"
        form = request.form
        metadata = {key[2:]: value for key, value in form.items() if key.startswith("v:")}
        headers = [(key[2:], value) for key, value in form.items() if key.startswith("h:")]
        tracked = (form["o:tracking-opens"] == "yes", form["o:tracking-clicks"] == "yes")
        echo = _echo(metadata, headers, form.get("html"), tracked)
        return Sent(form["to"], form["text"], id, echo)

    def is_authorized(self, request):
        return request.headers["Authorization"] == basic("api:secret-api-key")["Authorization"]

    def acceptance(self, sent):
        return reply(200, {"id": f"<{sent.id}@example.com>", "message": "Queued. Thank you."})

    def signature(self):
        """A new one each time, as a retry may have."""
        token, timestamp = secrets.token_hex(25), str(int(time.time()))
        key = self.credentials["webhookSigningKey"].encode()
        signed = hmac.digest(key, f"{timestamp}{token}".encode(), "sha256").hex()
        return {"token": token, "timestamp": timestamp, "signature": signed}

    def tracking(self, sent, metadata, stage, details):
        about = {"recipient": sent.to, "timestamp": LATER_SECONDS, "user-variables": metadata}
        about["message"] = {"headers": {"message-id": f"{sent.id}@example.com"}}
        event = about | self.records[stage] | details
        return self.authentic({"signature": self.signature(), "event-data": event})

    def inbound(self, mail):
        parsed = {"message-headers": json.dumps(mail.items()), "body-plain": _text(mail)}
        form = self.signature() | {"sender": KIM, "recipient": mail["To"]} | parsed
        return Webhook(urlencode(form).encode(), basic(), FORM)

    def forgeries(self, webhook):
        other_time = webhook.body.replace(str(int(time.time())).encode(), b"1799000000", 1)
        return [*super().forgeries(webhook), replace(webhook, body=other_time)]


class Ses(MailProvider):
    kind = "ses"
    credentials = {
        "region": "eu-west-1",
        "accessKeyId": "AKIAsecretID",
        "secretAccessKey": "secret-k",
    }

    def settings(self):
        return super().settings() | {"configurationSet": "tracked", "snsUrl": self.server.url}

    def read(self, request, id):
        assert request.path == "/v2/email/outbound-emails"
        assert request.json["ConfigurationSetName"] == "tracked"
        raw = base64.b64decode(request.json["Content"]["Raw"]["Data"])
        mail = email.message_from_bytes(raw, policy=email.policy.default)
        text, html = (mail.get_body((subtype,)) for subtype in ("plain", "html"))
        headers = [(name, value.strip()) for name, value in mail.raw_items()]
        echo = _echo(json.loads(mail["X-Metadata"]), headers, html and html.get_content())
        [to] = request.json["Destination"]["ToAddresses"]
        return Sent(to, text.get_content(), id, echo)

    def is_authorized(self, request):
        headers = {"Content-Type": "application/json"}
        again = AWSRequest("POST", self.server.url + request.path, headers, request.body)
        SigV4Auth(Credentials("AKIAsecretID", "secret-k"), "ses", "eu-west-1").add_auth(again)
        return request.headers["Authorization"] == again.headers["Authorization"]

    def acceptance(self, sent):
        return reply(200, {"MessageId": sent.id})

    def notification(self, event):
        envelope = {"Type": "Notification", "MessageId": "shared", "Timestamp": LATER}
        return self.authentic(envelope | {"Message": json.dumps(event)})

    def tracking(self, sent, metadata, stage, details):
        people = [{"emailAddress": sent.to}]
        bounce = {"bounceSubType": "General", "bouncedRecipients": people}
        name, record = {
            "delivered": ("Delivery", {"recipients": [sent.to]}),
            "opened": ("Open", {"userAgent": BROWSER}),
            "clicked": ("Click", {"link": PAGE}),
            "bounced": ("Bounce", bounce | {"bounceType": "Permanent"}),
            "soft": ("Bounce", bounce | {"bounceType": "Transient"}),
            "blocked": ("Reject", {"reason": "Bad content"}),
            "complained": ("Complaint", {"complainedRecipients": people}),
            "prefetched": ("Open", {"userAgent": BROWSER, "isBotEvent": "Likely"}),
        }[stage]
        headers = [{"name": "X-Metadata", "value": json.dumps(metadata)}]
        mail = {"messageId": sent.id, "destination": [sent.to], "headers": headers}
        return self.notification({"eventType": name, "mail": mail, name.lower(): record | details})

    def inbound(self, mail, action="SNS"):
        return self.notification(
            {
                "notificationType": "Received",
                "mail": {"source": KIM},
                "receipt": {"recipients": [mail["To"]], "action": {"type": action}},
                "content": mail.as_bytes().decode(),
            }
        )
