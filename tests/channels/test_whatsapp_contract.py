from dataclasses import replace

from tests.channels.contract import Provider, ProviderContract, Sent, Webhook
from tests.support.http import reply
from tests.support.whatsapp import CREDENTIALS, KIM, NUMBER_ID, batch_of, signed


class CloudApi(Provider):
    kind = "whatsapp"
    stages = ("delivered", "read", "replied")
    failure = "failed"
    recipients = (f"+{KIM}", "+12025550177")
    secrets = tuple(CREDENTIALS.values())

    def settings(self):
        return CREDENTIALS | {"phoneNumberId": NUMBER_ID, "apiUrl": self.server.url}

    def node(self, to, text):
        return {"type": "SEND_WHATSAPP", "to": to, "text": text}

    def read(self, request, id):
        body = request.json
        return Sent(body["to"], body["text"]["body"], id, body["biz_opaque_callback_data"])

    def is_authorized(self, request):
        return request.headers["Authorization"] == f"Bearer {CREDENTIALS['accessToken']}"

    def acceptance(self, sent):
        contact = {"wa_id": sent.to.removeprefix("+")}
        return reply(200, {"contacts": [contact], "messages": [{"id": sent.id}]})

    def error(self, status, words, headers=None):
        return reply(status, {"error": {"message": words, "code": 100}}, headers)

    def report(self, sent, stage):
        return self.batch([(sent, stage)])[0]

    def batch(self, reports):
        return [self.authentic(batch_of(*(self._update(*pair) for pair in reports), per_change=1))]

    def _update(self, sent, stage):
        if stage != "replied":
            return {"id": sent.id, "status": stage, "biz_opaque_callback_data": sent.echo}
        quote = {"context": {"id": sent.id}, "type": "text", "text": {"body": "Thanks"}}
        sender = sent.to.removeprefix("+")
        return {"id": f"reply-to-{sent.id}", "from": sender, "timestamp": "1799053200", **quote}

    def authentic(self, body):
        return Webhook(body, signed(body))

    def forgeries(self, webhook):
        yield replace(webhook, headers=signed(webhook.body, CREDENTIALS["verifyToken"]))
        yield replace(webhook, headers={"X-Hub-Signature-256": "sha256=é"})
        yield replace(webhook, body=webhook.body + b" ")


class TestWhatsApp(ProviderContract):
    provider_class = CloudApi
