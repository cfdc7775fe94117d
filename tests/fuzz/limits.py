"""Run as a process of its own: meets each limit with memory and CPU time capped, and reports."""

import json
import resource
from functools import partial

from ezflow.testing.standalone import fresh_database, set_up_django

MEMORY_BYTES = 768 * 2**20
CPU_SECONDS = 60
MB = 2**20
ANN = "ann@example.com"
ACCEPTED = "accepted"


def outcome(response):
    if response.status_code < 300:
        return ACCEPTED
    return response.json()["detail"]


def text_of(size):
    """Text whose JSON is `size` bytes."""
    return "x" * (size - 2)


def nested(depth):
    return "[" * depth + "]" * depth


class Calls:
    """Each gives ACCEPTED, or the words of the refusal."""

    def __init__(self, flows):
        from tests.support.api import Api

        self.flows, self.api = flows, Api(flows.workspace)
        flows.connect("slack", "slack")

    def define(self, source):
        return outcome(self.api.put("workflows/flow", source, content_type="application/yaml"))

    def save(self, type, **fields):
        return self.define({"slug": "flow", "nodes": [{"id": "it", "type": type, **fields}]})

    def approval(self, **fields):
        return self.save("WAIT_FOR_APPROVAL", **{"approvers": [ANN], "timeout": "P1D"} | fields)

    def callback(self, **fields):
        return self.save("WAIT_FOR_CALLBACK", **{"recipients": [ANN], "timeout": "P1D"} | fields)

    def slack(self, minutes):
        where = {"connection": "slack", "channel": "#ops"}
        return self.save("SLACK_APPROVAL", **where, message="Well?", timeoutMinutes=minutes)

    def loop(self, **fields):
        body = [{"id": "each", "type": "SET", "values": {}}]
        return self.save("FOR_EACH", **{"items": [1], "nodes": body} | fields)

    def nodes(self, count):
        nodes = [{"id": f"n{n}", "type": "SET", "values": {}} for n in range(count)]
        return self.define({"slug": "flow", "nodes": nodes})

    def padded(self, size):
        return self.define(
            "slug: flow\nnodes: [{id: it, type: SET, values: {}}]\n".ljust(size, "#")
        )

    def deep(self, depth):
        return self.define(
            f"slug: flow\nnodes: [{{id: it, type: SET, values: {{a: {nested(depth - 4)}}}}}]"
        )

    def aliases(self, levels, merging=False):
        lines = [
            "slug: flow",
            "nodes:",
            "- id: it",
            "  type: SET",
            "  values:",
            "    a0: &a0 {k: 1}",
        ]
        for n in range(1, levels):
            each = f"{{<<: *a{n - 1}}}" if merging else f"*a{n - 1}"
            lines.append(f"    a{n}: &a{n} {{{', '.join(f'k{k}: {each}' for k in range(9))}}}")
        return self.define("\n".join(lines))

    def start(self, input):
        self.save("SET", values={})
        return outcome(self.api.post("workflows/flow/jobs", f'{{"input": {input}}}'))

    def output(self, value, input):
        assert self.save("SET", values={"a": value}) == ACCEPTED
        run = self.flows.start("flow", input)
        return ACCEPTED if run.status == "COMPLETED" else run.error["message"]

    def answer(self, save, body):
        from tests.support.mail import links_in, mails

        save()
        self.flows.start("flow")
        return outcome(links_in(mails(ANN)[-1])[0].post(json.dumps(body)))

    def events(self, count=1, payload=None):
        event = {"event": "paid", "correlationId": "7", "payload": payload}
        return outcome(self.api.post("events", [event] * count))

    def webhook(self, size):
        from django.test import Client

        from tests.support.whatsapp import CREDENTIALS, batch_of, signed

        settings = {"kind": "whatsapp", "settings": CREDENTIALS | {"phoneNumberId": "1"}}
        url = self.api.put("connections/chat", settings).json()["webhookUrl"]
        body = batch_of().ljust(size)
        return outcome(Client().post(url, body, "application/json", headers=signed(body)))


def people(count):
    return [f"p{n}@example.com" for n in range(count)]


def rounds(calls, body, count):
    source = f"{{% for a in input %}}{{% for b in input %}}{body}{{% endfor %}}{{% endfor %}}"
    return calls.output("{% assign s = 'x' %}" + source, [1] * count)


SPAN = "from 1 minute to 30 days"
ANSWER_WAITS = {
    "approval": lambda c, timeout: c.approval(timeout=timeout),
    "callback": lambda c, timeout: c.callback(timeout=timeout),
}
# The words that name the limit, the call, what is accepted, and what is refused.
LIMITS = {
    **{f"shortest {k}": (SPAN, call, "PT1M", ["PT59S"]) for k, call in ANSWER_WAITS.items()},
    **{f"longest {k}": (SPAN, call, "P30D", ["P30DT1S"]) for k, call in ANSWER_WAITS.items()},
    "shortest Slack wait": ("at least 1", Calls.slack, 1, [0]),
    "longest Slack wait": ("43,200", Calls.slack, 43_200, [43_201]),
    "timer": ("10 years", lambda c, t: c.save("DELAY", duration=t), "P3653D", ["P3654D"]),
    "event wait": (
        "10 years",
        lambda c, t: c.save("WAIT_FOR_EVENT", event="paid", correlationId="7", timeout=t),
        "P3653D",
        ["P3654D"],
    ),
    "approvers": ("is 20", lambda c, n: c.approval(approvers=people(n)), 20, [21, 10_000]),
    "recipients": ("is 20", lambda c, n: c.callback(recipients=people(n)), 20, [21]),
    "callback payload": ("65,536", lambda c, n: c.answer(c.callback, text_of(n)), 65536, [65537]),
    "event payload": ("65,536", lambda c, n: c.events(payload=text_of(n)), 65536, [65537, 9 * MB]),
    "comment": ("1,000", lambda c, n: c.answer(c.approval, {"comment": "é" * n}), 1000, [1001]),
    "message": ("2,000", lambda c, n: c.approval(message="é" * n), 2000, [2001]),
    "input": ("1,048,576", lambda c, n: c.start(f'"{text_of(n)}"'), MB, [MB + 1, 3 * MB]),
    "input's depth": ("64 levels", lambda c, n: c.start(nested(n)), 64, [65, 10**6]),
    "output": ("1,048,576", lambda c, n: c.output("{{ input }}", text_of(n - 6)), MB, [MB + 1]),
    "output's depth": (
        "64 levels",
        lambda c, n: c.output("{{ input }}", json.loads(nested(n - 1))),
        64,
        [65],
    ),
    "definition": ("1,048,576", Calls.padded, MB, [MB + 1]),
    "definition's depth": ("64 levels", Calls.deep, 64, [65, 400_000]),
    "aliases": ("1 MB", Calls.aliases, 3, [20]),
    "merged aliases": ("1 MB", partial(Calls.aliases, merging=True), 3, [20]),
    "nodes": ("500", Calls.nodes, 500, [501, 20_000]),
    "loop items": ("10,000", lambda c, n: c.loop(items=[1] * n), 10_000, [10_001]),
    "batch size": ("1,000", lambda c, n: c.loop(batchSize=n), 1000, [1001]),
    "events": ("1,000", Calls.events, 1000, [1001, 100_000]),
    "webhook": ("10,485,760", Calls.webhook, 10 * MB, [10 * MB + 1]),
    "template's work": ("3,000,000", lambda c, n: rounds(c, "{{ '' }}", n), 10, [100_000]),
    "template's growth": (
        "limit of",
        lambda c, n: rounds(c, "{% assign s = s | append: s %}", n),
        3,
        [100],
    ),
}


def main():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    set_up_django()
    from ezflow.testing.flows import running_flows

    for name, (_, call, most, past) in LIMITS.items():
        with fresh_database(), running_flows([]) as flows:
            calls = Calls(flows)
            print(json.dumps([name, [call(calls, value) for value in (most, *past)]]), flush=True)


if __name__ == "__main__":
    main()
