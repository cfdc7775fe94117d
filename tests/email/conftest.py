import html
import re
from email.headerregistry import HeaderRegistry

import pytest
from django.test import Client
from django.utils.encoding import force_bytes

from tests.channels.contract import Webhook
from tests.email.incoming import KIM
from tests.email.providers import BROWSER, PASSWORD, basic
from tests.events.flows import flow, wait

MAIL = {"id": "mail", "type": "SEND_EMAIL", "connection": "mail", "to": KIM, "subject": "Hello"}
ASKED = "Shall we ship order 7 to you this week?"
BUTTONS = [{"label": "Yes", "action": "yes"}, {"label": "No", "action": "no"}]


def urls(mail, purpose):
    return [html.unescape(url) for url in re.findall(f'"([^"]*/m/{purpose}/[^"]*)"', mail.html)]


class Post:
    """An `smtp` connection named mail, and the person at its other end."""

    def __init__(self, world, server):
        self.world, self.server = world, server
        self.url = self.connect().json()["webhookUrl"]

    def connect(self, api=None, **changes):
        settings = {"host": "127.0.0.1", "port": self.server.port, "security": "none"}
        settings |= {"from": "Shop, Inc. <shop@example.com>", "replyTo": "reply@in.example.com"}
        settings |= {"webhookPassword": PASSWORD} | changes
        return (api or self.world.api).put(
            "connections/mail", {"kind": "smtp", "settings": settings}
        )

    @property
    def last(self):
        return self.server.messages[-1]

    def send(self, stage=None, *, input=None, mode="live", **fields):
        nodes = [MAIL | (fields if "html" in fields else {"text": "Hi"} | fields)]
        definition = flow([*nodes, wait("w", stage, key=None)], "mail>w") if stage else flow(nodes)
        return self.world.start(definition, input, mode=mode)

    def ask(self):
        mail = MAIL | {"text": "Reply YES to confirm", "buttons": BUTTONS}
        decision = {"id": "answer", "type": "DECISION", "timeout": "P1D"}
        nodes = [mail, decision, {"id": "later", "type": "DELAY", "duration": "P1D"}]
        return self.world.start(flow(nodes, "mail>answer answer>later:yes answer>later:no"))

    def visit(self, url, method="GET", agent=BROWSER):
        client = Client(enforce_csrf_checks=True)
        response = client.generic(method, url, headers={"User-Agent": agent})
        self.world.work()
        return response

    def hand_in(self, mail):
        raw = mail if isinstance(mail, bytes) else mail.as_bytes()
        response = Webhook(raw, basic(), "message/rfc822").post(self.url)
        self.world.work()
        return response


@pytest.fixture
def post(world, smtp_server, allow_loopback):
    return Post(world, smtp_server)


@pytest.fixture
def reply(post):
    """Gives the label that a reply chose, and the text that was kept."""
    nodes = [
        MAIL | {"text": ASKED, "buttons": BUTTONS},
        {"id": "ask", "type": "DECISION", "timeout": "P1D"},
        "ship",
        "read",
    ]
    workflow = post.world.save(flow(nodes, "mail>ask ask>ship:yes ask>read:default"))

    def send(body):
        run = post.world.start(workflow)
        type, text = ("text/plain", body(post.last)) if callable(body) else body
        head = f"From: Kim Lee <{KIM}>\nTo: {post.last.message['Reply-To']}\nContent-Type: {type}"
        post.hand_in(f"{head}\n\n".encode() + force_bytes(text))
        return run.output("ask")["action"], run.output("ask")["payload"]["text"]

    return send


@pytest.fixture
def parsed(monkeypatch):
    """The length of each header that Python's quadratic parser is given."""
    lengths, parse = [], HeaderRegistry.__call__
    monkeypatch.setattr(
        HeaderRegistry, "__call__", lambda *call: lengths.append(len(str(call[2]))) or parse(*call)
    )
    return lengths
