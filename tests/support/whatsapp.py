"""A local WhatsApp Cloud API: it takes sends, and posts signed webhooks as Meta would."""

import hmac
import json
import time
from itertools import count

import pytest
from django.test import Client

from tests.support.http import HttpServer, reply

NUMBER_ID = "5550001"
KIM = "12025550142"
KIM_USER_ID = "US.4200000000000142"
CREDENTIALS = {
    "accessToken": "EAAG-access-token",
    "appSecret": "the-app-secret",
    "verifyToken": "the-verify-token",
}


def graph_error(code, message, status=400):
    return reply(status, {"error": {"message": message, "type": "OAuthException", "code": code}})


def batch_of(*updates, number_id=NUMBER_ID, per_change=50):
    def entry(some):
        value = {
            "metadata": {"phone_number_id": number_id},
            "statuses": [update for update in some if "status" in update],
            "messages": [update for update in some if "status" not in update],
        }
        return {"changes": [{"field": "messages", "value": value}]}

    starts = range(0, len(updates), per_change)
    entries = [entry(updates[start : start + per_change]) for start in starts]
    return json.dumps({"object": "whatsapp_business_account", "entry": entries}).encode()


def signed(body, secret=CREDENTIALS["appSecret"]):
    return {"X-Hub-Signature-256": "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()}


class WhatsApp(HttpServer):
    def __init__(self):
        super().__init__()
        self.settings = CREDENTIALS | {"phoneNumberId": NUMBER_ID, "apiUrl": f"{self.url}/v26.0"}
        self.default = self.accept
        # The bodies of the sends that it accepted, each with its "wamid".
        self.sent = []
        # How it knows a number, where that is not as it was dialled.
        self.contacts = {}
        self._ids = count(1)

    def connect(self, api, name="whatsapp"):
        response = api.put(f"connections/{name}", {"kind": "whatsapp", "settings": self.settings})
        self.webhook_url = response.json()["webhookUrl"]

    def accept(self, request):
        if request.headers["Authorization"] != f"Bearer {self.settings['accessToken']}":
            return graph_error(190, f"Malformed token {request.headers['Authorization']}", 401)
        if request.path != f"/v26.0/{NUMBER_ID}/messages":
            return graph_error(100, "Unsupported post request.")
        message = request.json | {"wamid": f"wamid.OUT{next(self._ids)}"}
        self.sent.append(message)
        to = message.get("to", "")
        known = {"wa_id": to.lstrip("+")} if to else {"user_id": message["recipient"]}
        contact = {"input": to, **self.contacts.get(to, known)}
        return reply(200, {"contacts": [contact], "messages": [{"id": message["wamid"]}]})

    def status(self, status, message=None, **more):
        message = message or self.sent[-1]
        return {
            "id": message["wamid"],
            "status": status,
            "timestamp": str(int(time.time())),
            "biz_opaque_callback_data": message["biz_opaque_callback_data"],
            **more,
        }

    def inbound(self, type, content, sender=None, quoting=None):
        return {
            "id": f"wamid.IN{next(self._ids)}",
            "timestamp": str(int(time.time())),
            "type": type,
            type: content,
            **(sender or {"from": KIM}),
            **({"context": {"id": quoting["wamid"]}} if quoting else {}),
        }

    def text(self, body, **options):
        return self.inbound("text", {"body": body}, **options)

    def tap(self, label, message=None):
        buttons = (message or self.sent[-1])["interactive"]["action"]["buttons"]
        [button] = [each["reply"] for each in buttons if each["reply"]["title"] == label]
        return self.inbound("interactive", {"type": "button_reply", "button_reply": button})

    def report(self, *updates, **options):
        body = batch_of(*updates, **options)
        response = Client().post(self.webhook_url, body, "application/json", headers=signed(body))
        assert response.status_code == 200, response.content
        return response.json()


@pytest.fixture
def whatsapp(world, allow_loopback):
    """Connected as `whatsapp`, in live mode."""
    with WhatsApp() as server:
        server.connect(world.api)
        yield server
