"""A local Slack: the Web API methods that EzFlow calls, with their limits, and people who click.

    slack.click("UANN", "approve")               # On the latest message that had buttons.
    slack.fail("chat.update", refused("fatal_error"), throttled(30))

For real processes, make a `Slack`, save its `settings`, and POST `signed_click(…)` yourself.
"""

import hmac
import json
import time
from collections import defaultdict
from itertools import count
from urllib.parse import urlencode

import pytest
from django.test import Client

from tests.support.http import HttpServer, reply

TEAM = "TACME"
CHANNEL = "CAPPROVALS"
# Each has an address at example.com: UANN is ann@example.com.
PEOPLE = ("ann", "bob", "cy", "dee", "eve")


def refused(error):
    return reply(200, {"ok": False, "error": error})


def throttled(seconds):
    return reply(429, {"ok": False, "error": "ratelimited"}, {"Retry-After": seconds})


def _ok(**answer):
    return reply(200, {"ok": True, **answer})


class Message:
    def __init__(self, ts, fields):
        self.ts, self.thread_ts = ts, fields.get("thread_ts")
        # As it was posted, and after each update.
        self.versions = [fields]

    @property
    def text(self):
        """All that it shows now."""
        blocks = self.versions[-1].get("blocks")
        return "\n".join(_texts(blocks)) if blocks else self.versions[-1]["text"]

    def buttons(self, version=-1):
        rows = [b for b in self.versions[version].get("blocks", ()) if b["type"] == "actions"]
        return {button["action_id"]: button for row in rows for button in row["elements"]}


def _texts(blocks):
    for block in blocks:
        if block["type"] == "rich_text":
            yield "".join(part.get("text", "") for part in block["elements"][0]["elements"])
        elif block["type"] != "actions":
            yield from (part["text"] for part in block.get("elements") or [block["text"]])


def _is_within_limits(blocks):
    return len(blocks) <= 50 and all(0 < len(text) <= 3000 for text in _texts(blocks))


class Slack(HttpServer):
    def __init__(self):
        super().__init__()
        self.settings = {
            "botToken": "xoxb-local-token",
            "signingSecret": "local-signing-secret",
            "apiUrl": f"{self.url}/api/",
        }
        self.default = self._route
        # The id of the Enterprise Grid organisation that the team is in, if it is.
        self.grid = None
        self.users = {}
        self.page_size = 1000
        for name in PEOPLE:
            self.add_user(name)
        self.messages = []
        # (user id, text) of what was shown to one person alone.
        self.private = []
        self._failures = defaultdict(list)
        self._numbers = count(1)

    def connect(self, api, name="slack"):
        response = api.put(f"connections/{name}", {"kind": "slack", "settings": self.settings})
        self.webhook_url = response.json()["webhookUrl"]

    def add_user(self, name, **flags):
        """A guest has `is_restricted`, and in a single channel `is_ultra_restricted` too."""
        id, profile = f"U{name.upper()}", {"email": f"{name}@example.com"}
        self.users[id] = {"id": id, "team_id": TEAM, "name": name, "profile": profile, **flags}

    def fail(self, method, *answers):
        """The next calls of `method` get these. One may call `serve` to have Slack act as well."""
        self._failures[method] += answers

    def calls(self, method):
        return [request for request in self.requests if _method(request) == method]

    @property
    def question(self):
        return [message for message in self.messages if message.buttons(0)][-1]

    def signed_click(self, user, action, message=None, *, secret=None, age=0, **teams):
        """The body and headers of a click."""
        payload = self.click_payload(user, action, message, **teams)
        return self.signed(urlencode({"payload": json.dumps(payload)}).encode(), secret, age)

    def click_payload(self, user, action, message=None, *, team=TEAM, user_team=None):
        """A click on the buttons as they were first posted."""
        message = message or self.question
        name = self.users[user]["name"]
        user_team = user_team or (self.users[user]["team_id"] if team == TEAM else team)
        return {
            "type": "block_actions",
            "team": team and {"id": team},
            "enterprise": self.grid and {"id": self.grid},
            "message": {"team": TEAM, "ts": message.ts},
            "user": {"id": user, "username": name, "name": name, "team_id": user_team},
            "container": {"type": "message", "channel_id": CHANNEL, "message_ts": message.ts},
            "response_url": f"{self.url}/actions/respond?{user}",
            "actions": [message.buttons(0)[action] | {"action_ts": self._new_ts()}],
        }

    def signed(self, body, secret=None, age=0):
        timestamp = str(int(time.time()) - age)
        key = (secret or self.settings["signingSecret"]).encode()
        signature = hmac.digest(key, f"v0:{timestamp}:".encode() + body, "sha256").hex()
        headers = {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": f"v0={signature}"}
        return body, headers

    def deliver(self, body, headers):
        form = "application/x-www-form-urlencoded"
        return Client().post(self.webhook_url, body, form, headers=headers)

    def click(self, user, action, message=None, **options):
        return self.deliver(*self.signed_click(user, action, message, **options))

    def _new_ts(self):
        return f"{int(time.time())}.{next(self._numbers):06}"

    def _route(self, request):
        failures = self._failures[_method(request)]
        return failures.pop(0) if failures else self.serve(request)

    def serve(self, request):
        is_json = "json" in request.headers.get("Content-Type", "")
        fields, method = request.json if is_json else request.form, _method(request)
        if method == "respond":
            return self._respond(request.path.partition("?")[2], fields)
        if request.headers["Authorization"] != f"Bearer {self.settings['botToken']}":
            return refused("invalid_auth")
        if method.startswith("users.") and is_json:
            return refused("invalid_arguments")
        if method.startswith("chat.") and not _is_within_limits(fields.get("blocks", ())):
            return refused("invalid_blocks")
        return getattr(self, "_" + method.replace(".", "_").lower())(fields)

    def _respond(self, user, fields):
        # Otherwise the answer would take the place of the question, for everyone.
        if fields.get("replace_original") is False and fields["response_type"] == "ephemeral":
            self.private.append((user, fields["text"]))
        return _ok()

    def _auth_test(self, fields):
        return _ok(
            team_id=TEAM, user_id="UBOT", **({"enterprise_id": self.grid} if self.grid else {})
        )

    def _users_info(self, fields):
        user = self.users.get(fields["user"])
        return _ok(user=user) if user else refused("user_not_found")

    def _users_lookupbyemail(self, fields):
        found = [u for u in self.users.values() if u["profile"].get("email") == fields["email"]]
        active = [user for user in found if not user.get("deleted")]
        return _ok(user=active[0]) if active else refused("users_not_found")

    def _users_list(self, fields):
        """It has the deactivated too, and may give fewer than were asked for."""
        start, users = int(fields.get("cursor", 0)), list(self.users.values())
        end = start + min(int(fields["limit"]), self.page_size)
        more = {"next_cursor": str(end) if end < len(users) else ""}
        return _ok(members=users[start:end], response_metadata=more)

    def _chat_postmessage(self, fields):
        if fields["channel"] not in (CHANNEL, "#approvals"):
            return refused("channel_not_found")
        self.messages.append(message := Message(self._new_ts(), fields))
        return _ok(channel=CHANNEL, ts=message.ts)

    def _chat_postephemeral(self, fields):
        self.private.append((fields["user"], fields["text"]))
        return _ok()

    def _chat_update(self, fields):
        found = [m for m in self.messages if (CHANNEL, m.ts) == (fields["channel"], fields["ts"])]
        if not found:
            return refused("message_not_found")
        if len(fields["text"].encode()) > 4000:
            return refused("msg_too_long")
        found[0].versions.append(fields)
        return _ok()


def _method(request):
    return request.path.partition("?")[0].rpartition("/")[2]


@pytest.fixture
def slack(world, allow_loopback):
    """Connected as `slack`, in live mode."""
    with Slack() as server:
        server.connect(world.api)
        yield server
