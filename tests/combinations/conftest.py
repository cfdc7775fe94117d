"""One wait of every kind, with the means to answer each as its person or partner would."""

import pytest

from tests.support.api import Api
from tests.support.mail import links_in, mails
from waits.models import CommWaitPool

ANN, BOB = "ann@example.com", "bob@example.com"

# By node id: its fields, and the labels that it follows when answered and at its deadline.
WAITS = {
    "callback": ({"type": "WAIT_FOR_CALLBACK", "recipients": BOB}, "", "timeout"),
    "partner": (
        {
            "type": "WAIT_FOR_CALLBACK",
            "request": {"connection": "partner", "url": "/sign", "json": "{{ resume.url }}"},
        },
        "",
        "timeout",
    ),
    "approval": (
        {"type": "WAIT_FOR_APPROVAL", "approvers": ANN, "reminders": "PT50M"},
        "approved",
        "timeout",
    ),
    "slack": (
        {"type": "SLACK_APPROVAL", "connection": "slack", "channel": "#approvals", "message": "?"},
        "approved",
        "timeout",
    ),
    "event": ({"type": "WAIT_FOR_EVENT", "event": "paid", "correlationId": "7"}, "", "timeout"),
    "timer": ({"type": "WAKEUP_TIMER"}, "go", "timeout"),
    "decision": ({"type": "DECISION"}, "go", "timeout"),
    "delay": ({"type": "DELAY"}, None, ""),
}
ANSWERABLE = [id for id in WAITS if id != "delay"]

STOP_ON = {"event": "over", "correlationId": "7"}
# The ways to end a Job from outside, each with the status that it leaves.
ENDINGS = {
    "cancel": ("CANCELLED", lambda api, run: api.post(f"jobs/{run.id}/cancel")),
    "disable": ("FAILED", lambda api, run: api.post("workflows/flow/disable")),
    "stopOn": ("COMPLETED", lambda api, run: api.post("events", STOP_ON)),
}


def every_wait(*, racing=False, soonest=None):
    """Each lasts an hour, `soonest` a little less, and leads to `<id>_answered` or `<id>_late`."""
    nodes, edges = ([{"id": "race", "type": "FIRST_OF"}] if racing else []), []
    for id, (fields, answered, late) in WAITS.items():
        minutes = 55 if id == soonest else 60
        if id == "slack":
            length = {"timeoutMinutes": minutes}
        else:
            length = {"duration" if id in ("timer", "delay") else "timeout": f"PT{minutes}M"}
        nodes.append({"id": id, **fields, **length})
        edges += [{"from": "race", "to": id}] if racing else []
        for target, label in ((f"{id}_answered", answered), (f"{id}_late", late)):
            if label is not None:
                nodes.append({"id": target, "type": "SET", "values": {}})
                edges.append({"from": id, "to": target, "label": label or None})
    return {"nodes": nodes, "edges": edges}


def in_a_loop(body, items=(1, 2), **fields):
    loop = {"id": "each", "type": "FOR_EACH", "items": list(items), **fields, **body}
    return {"nodes": [loop], "edges": []}


def followed(run, *index):
    """What ran after the waits, in the Job itself or in one loop item."""
    steps = run.job.steps.filter(status="completed", index=index, node_id__contains="_")
    return sorted(steps.values_list("node_id", flat=True))


class Outside:
    """Everyone whom the waits ask, in one mode."""

    def __init__(self, world, slack, partner, mode):
        self.world, self.slack, self.partner, self.mode = world, slack, partner, mode
        self.api = Api(world.workspace, mode)
        slack.connect(self.api)
        self.api.put("connections/partner", {"kind": "http", "settings": {"baseUrl": partner.url}})

    def start(self, graph, **header):
        return self.world.start({"slug": "flow", **graph, **header}, mode=self.mode)

    def answerer(self, id):
        """Answers the latest question of that wait, whenever it is called. Gives the response."""
        if id == "slack":
            message = self.slack.question
            return lambda: self.slack.click("UANN", "approve", message)
        if id in ("callback", "approval"):
            return links_in(mails(BOB if id == "callback" else ANN)[-1])[0].post
        if id == "partner":
            url = self.partner.requests[-1].json
            return lambda: self.api.client.post(url, {}, "application/json")
        wait = CommWaitPool.objects.filter(node_id=id).order_by("already_executed").first()
        what = {"event": "paid"} if id == "event" else {"action": "go"}
        return lambda: self.api.post("events", {"internalCorrelationId": str(wait.id), **what})

    def answerers(self):
        return {id: self.answerer(id) for id in ANSWERABLE}

    def answer(self, *answerers):
        statuses = [answerer().status_code for answerer in answerers]
        self.world.work()
        return statuses


@pytest.fixture
def mode():
    return "live"


@pytest.fixture
def outside(world, slack, http_server, mode):
    return Outside(world, slack, http_server, mode)
