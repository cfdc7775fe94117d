"""Stand-ins for Slack and WhatsApp: they keep what is sent, and sign what people do."""

import hmac
import json
import time
from dataclasses import dataclass, field
from itertools import count
from urllib.parse import parse_qsl, urlencode, urlsplit

from slack_sdk.signature import SignatureVerifier

from approvals.slack.payloads import OPTION_PREFIX
from ezflow.testing.answers import call_webhook
from ezflow.testing.http_stubs import Request
from workflows.definition.values import Json
from workflows.workspaces.models import Connection

SLACK_HOST, WHATSAPP_HOST = "slack.invalid", "whatsapp.invalid"

_SECRET = "for tests only"
_TEAM, _NUMBER_ID = "T0000000001", "1"


def slack_settings(mode: str, name: str) -> Json:
    api_url = f"https://{SLACK_HOST}/{mode}/{name}/"
    return {"botToken": "xoxb-for-tests", "signingSecret": _SECRET, "apiUrl": api_url}


def whatsapp_settings(mode: str, name: str) -> Json:
    secrets = dict.fromkeys(("accessToken", "appSecret", "verifyToken"), _SECRET)
    api_url = f"https://{WHATSAPP_HOST}/{mode}/{name}"
    return {"phoneNumberId": _NUMBER_ID, "apiUrl": api_url, **secrets}


def _connection(request: Request, workspace_id: int) -> Connection:
    mode, name = urlsplit(request.url).path.split("/")[1:3]
    return Connection.objects.get(workspace_id=workspace_id, mode=mode, name=name)


def _objects_with_key(value: Json, key: str) -> list[Json]:
    """List every object in `value` that has `key`."""
    if isinstance(value, dict):
        return [value] * (key in value) + _objects_with_key(list(value.values()), key)
    items = value if isinstance(value, list) else []
    return [each for item in items for each in _objects_with_key(item, key)]


@dataclass(repr=False)
class SlackMessage:
    """A Slack message that was posted. `by` is a Slack user id or an email address."""

    channel: str
    ts: str
    _slack: "Slack"
    _connection: Connection
    text: str = ""
    """The text as it stands now, after any update."""
    blocks: list[Json] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<Slack message in {self.channel}: {self.text!r}>"

    @property
    def buttons(self) -> list[str]:
        """The action id of each button."""
        return [button["action_id"] for button in _objects_with_key(self.blocks, "action_id")]

    def approve(self, by: str = "U0000000001") -> None:
        """Click Approve. As in Slack, a click that doesn't count raises nothing."""
        __tracebackhide__ = True
        self._click("approve", by)

    def reject(self, by: str = "U0000000001") -> None:
        """Click Reject."""
        __tracebackhide__ = True
        self._click("reject", by)

    def choose(self, option: str, by: str = "U0000000001") -> None:
        """Click one of the approval's `options`, by its id."""
        __tracebackhide__ = True
        self._click(f"{OPTION_PREFIX}{option}", by)

    def _click(self, action_id: str, person: str) -> None:
        __tracebackhide__ = True
        buttons = {each["action_id"]: each for each in _objects_with_key(self.blocks, "action_id")}
        if action_id not in buttons:
            raise AssertionError(f"{self} has no {action_id} button.")
        channel = self._slack.channel_id(self.channel)
        click = {
            "type": "block_actions",
            "team": {"id": _TEAM},
            "user": self._slack.user(person),
            "channel": {"id": channel},
            "container": {"type": "message", "channel_id": channel, "message_ts": self.ts},
            "actions": [buttons[action_id] | {"action_ts": self._slack.new_ts()}],
        }
        body, now = urlencode({"payload": json.dumps(click)}), str(int(time.time()))
        signature = SignatureVerifier(_SECRET).generate_signature(timestamp=now, body=body)
        headers = {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": str(signature)}
        call_webhook(self._connection, body, "application/x-www-form-urlencoded", headers)


class Slack:
    """One team, which has every channel and every person."""

    def __init__(self, workspace_id: int) -> None:
        self.messages: list[SlackMessage] = []
        self._workspace_id = workspace_id
        self._serial = count()
        self._addresses: dict[str, str] = {}
        self._channels: dict[str, str] = {}

    def new_ts(self) -> str:
        return f"{int(time.time())}.{next(self._serial):06}"

    def user(self, person: str) -> Json:
        """Find a person by user id or by address."""
        id = person
        if "@" in person:
            ids = {address: id for id, address in self._addresses.items()}
            id = ids.get(person.lower(), f"U9{len(ids):09}")
            self._addresses[id] = person.lower()
        address = self._addresses.get(id, f"{id.lower()}@{SLACK_HOST}")
        name = address.partition("@")[0]
        profile = {"email": address, "real_name": name}
        return {"id": id, "team_id": _TEAM, "name": name, "username": name, "profile": profile}

    def channel_id(self, channel: str) -> str:
        if channel.isalnum() and channel.isupper():
            return channel
        return self._channels.setdefault(channel, f"C9{len(self._channels):09}")

    def __call__(self, request: Request) -> Json:
        is_json = "json" in request.headers.get("Content-Type", "")
        given = request.json if is_json else dict(parse_qsl(request.text))
        return {"ok": True} | self._answer(request, request.url.rpartition("/")[2], given)

    def _answer(self, request: Request, method: str, given: Json) -> dict[str, Json]:
        if method.startswith("users."):
            return {"user": self.user(given.get("email") or given["user"])}
        if method == "chat.postMessage":
            connection = _connection(request, self._workspace_id)
            message = SlackMessage(given["channel"], self.new_ts(), self, connection)
            self.messages.append(message)
        elif method == "chat.update":
            message = next(each for each in self.messages if each.ts == given["ts"])
        else:
            return {"team_id": _TEAM}
        message.text, message.blocks = given.get("text", ""), given.get("blocks") or []
        return {"channel": self.channel_id(message.channel), "ts": message.ts}


class WhatsAppMessage:
    """A WhatsApp message that was sent."""

    to: str
    text: str
    template: Json
    buttons: list[str]
    """The action of each button."""

    def __init__(self, sent: Json, id: str, connection: Connection) -> None:
        self._id, self._connection, self._answers = id, connection, 0
        self.to = sent.get("to") or sent["recipient"]
        body = sent.get("text", {}).get("body") or sent.get("interactive", {}).get("body", {})
        self.text = body if isinstance(body, str) else body.get("text", "")
        self.template = sent.get("template")
        ids = [each["reply"]["id"] for each in _objects_with_key(sent, "reply")]
        ids += [each["payload"] for each in _objects_with_key(sent, "payload")]
        self._buttons = {id.rpartition(":")[0]: id for id in ids}
        self.buttons = list(self._buttons)

    def __repr__(self) -> str:
        return f"<WhatsApp message to {self.to}: {self.text or self.template['name']!r}>"

    def deliver(self) -> None:
        """Report that it was delivered."""
        self._status("delivered")

    def read(self) -> None:
        """Report that it was read."""
        self._status("read")

    def fail(self, reason: str = "Message undeliverable") -> None:
        """Report that it could not be delivered."""
        self._status("failed", errors=[{"code": 131026, "title": reason}])

    def reply(self, text: str) -> None:
        """Reply to it."""
        self._inbound(type="text", text={"body": text})

    def press(self, action: str) -> None:
        """Press one of its buttons."""
        __tracebackhide__ = True
        if action not in self._buttons:
            raise AssertionError(f"{self} has no button {action!r}. It has {self.buttons}.")
        self._inbound(type="button", button={"payload": self._buttons[action], "text": action})

    def _status(self, status: str, **more: Json) -> None:
        self._notify("statuses", {"id": self._id, "status": status, **more}, "recipient_id")

    def _inbound(self, **content: Json) -> None:
        self._answers += 1
        message = {"id": f"{self._id}.{self._answers}", "context": {"id": self._id}, **content}
        self._notify("messages", message, "from")

    def _notify(self, key: str, update: Json, person_key: str) -> None:
        update |= {person_key: self.to.removeprefix("+"), "timestamp": str(int(time.time()))}
        value = {"metadata": {"phone_number_id": _NUMBER_ID}, key: [update]}
        body = json.dumps({"entry": [{"changes": [{"field": "messages", "value": value}]}]})
        signature = hmac.digest(_SECRET.encode(), body.encode(), "sha256").hex()
        headers = {"X-Hub-Signature-256": f"sha256={signature}"}
        call_webhook(self._connection, body, "application/json", headers)


class WhatsApp:
    def __init__(self, workspace_id: int) -> None:
        self.messages: list[WhatsAppMessage] = []
        self._workspace_id = workspace_id

    def __call__(self, request: Request) -> Json:
        id, connection = f"wamid.{len(self.messages)}", _connection(request, self._workspace_id)
        self.messages.append(WhatsAppMessage(request.json, id, connection))
        return {"messages": [{"id": id}]}
