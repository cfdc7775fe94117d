"""What one item of each feature costs, among n and among ten times as many.

    python -m benchmarks.features [--items 100] [--only NAME]

It runs on the Procfile's processes, on PostgreSQL with fsync on, with local servers for mail and
Slack. The database is behind a relay that counts round trips. An item's time lasts until all that
it causes is done. Its CPU time is that of EzFlow's processes, without the database's.
"""

import argparse
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import django

import ezflow
from benchmarks import children, load, loops, measures
from benchmarks.distance import Relay
from benchmarks.engines import APPROVER, ORDER, EzFlow, ezflow_on, order_event, order_input
from tests.support.processes import wait_until
from tests.support.servers import PostgresServer
from tests.support.slack import Slack
from tests.support.smtp import SmtpServer

_WARM_UP = 10
_TOKEN = "the-vendor's-token"
_PIXEL = re.compile(r"/m/o/[^\"]+")
_MAIL = {"type": "SEND_EMAIL", "connection": "mail", "to": f"{ORDER}@example.org", "track": True}
_SLACK = {"type": "SLACK_APPROVAL", "connection": "slack", "channel": "#approvals"}
_LOOP = {"type": "FOR_EACH", "items": "{{ input.items }}", **loops.BODIES["waiting"]}
WORKFLOWS = {
    "mail": {"nodes": [{"id": "send", **_MAIL, "subject": "Your order", "text": ORDER}]},
    "slack": {"nodes": [{"id": "ask", **_SLACK, "message": ORDER, "timeoutMinutes": 60}]},
    "loop": {"nodes": [{"id": "each", **_LOOP}]},
    **children.WORKFLOWS,
}
_WORK_LEFT = """
SELECT EXISTS (SELECT FROM ezflow_workflows_effect)
    OR EXISTS (SELECT FROM ezflow_workflows_job WHERE due_at IS NOT NULL)
    OR EXISTS (SELECT FROM ezflow_waits_event WHERE due_at IS NOT NULL)
"""


class Cost(NamedTuple):
    milliseconds: float
    cpu_milliseconds: float
    round_trips: float


class Bench:
    def __init__(self, engine: EzFlow, relay: Relay, smtp: Any, slack: Any) -> None:
        self.engine, self.relay, self.smtp, self.slack = engine, relay, smtp, slack
        # By measure, and then by the number of items.
        self.costs: dict[str, dict[int, Cost]] = {}
        sender = {"host": "127.0.0.1", "port": smtp.port, "from": "shop@example.com"}
        self._connect("mail", "smtp", sender | {"security": "none"})
        self.slack_path = self._connect("slack", "slack", slack.settings)
        signature = {"scheme": "token", "header": "Authorization", "prefix": "Bearer"}
        vendor = {"signature": signature, "secret": _TOKEN, "event": "paid"}
        vendor |= {"correlationId": "{{ body.correlationId }}"}
        self.vendor_path = self._connect("vendor", "webhook", vendor)
        for slug, definition in WORKFLOWS.items():
            self._put(f"workflows/{slug}", {"slug": slug, **definition})

    def _put(self, path: str, data: Any) -> Any:
        answer = self.engine.stack.request("PUT", f"/api/v1/{path}", key=self.engine.key, data=data)
        if answer.status >= 300:
            raise SystemExit(f"{path} was refused: {answer.text}")
        return answer.json()

    def _connect(self, name: str, kind: str, settings: Any) -> str:
        saved = self._put(f"connections/{name}", {"kind": kind, "settings": settings})
        return str(urlsplit(saved.get("webhookUrl") or "").path)

    def send(self, requests: list[bytes]) -> None:
        load.send(requests, self.engine.ports)

    def start(self, workflow: str, count: int) -> list[str]:
        orders = measures.new_orders(count)
        self.send(self.engine.starts(workflow, orders, batch=100))
        return orders

    def _totals(self) -> Cost:
        processes = measures.family(self.engine.stack.processes.values())
        # This thread makes the Python calls. For the other measures it only sends and polls.
        cpu = time.thread_time() + sum(sum(each.cpu_times()[:4]) for each in processes)
        return Cost(1000 * time.monotonic(), 1000 * cpu, self.relay.round_trips)

    @contextmanager
    def measuring(self, name: str, count: int, completes: int = 0) -> Iterator[None]:
        """Measures the block, and then until `completes` more Jobs have and no work is left."""
        engine = self.engine
        goal, before = engine.count(engine.finished_query) + completes, self._totals()
        yield
        engine.wait_for(engine.finished_query, goal)
        wait_until(lambda: not engine.count(_WORK_LEFT), name, timeout=600, interval=0.02)
        spent = (end - start for start, end in zip(before, self._totals(), strict=True))
        self.costs.setdefault(name, {})[count] = Cost(*(each / count for each in spent))


def approvals(bench: Bench, count: int) -> None:
    sent = len(bench.smtp.messages)
    with bench.measuring("Approval: start and mail", count):
        bench.start("approval-set", count)
    with bench.measuring("ezflow.pending: reading one", count):
        if sum(1 for _ in ezflow.pending(APPROVER)) != count:
            raise SystemExit("Not every approval is pending.")
    posts = [load.encode_link(mail.link_urls[0]) for mail in bench.smtp.messages[sent:]]
    with bench.measuring("Approval: answer by link", count, completes=count):
        bench.send(posts)


def mail(bench: Bench, count: int) -> None:
    sent = len(bench.smtp.messages)
    with bench.measuring("Tracked mail: start and send", count, completes=count):
        bench.start("mail", count)
    pixels = [path for each in bench.smtp.messages[sent:] for path in _PIXEL.findall(each.html)]
    with bench.measuring("Tracked mail: open", count):
        bench.send([load.encode_request("GET", path) for path in pixels])


def slack(bench: Bench, count: int) -> None:
    posted = len(bench.slack.messages)
    with bench.measuring("Slack: start and post", count):
        bench.start("slack", count)
    clicks = [bench.slack.signed_click("UANN", "approve", m) for m in bench.slack.messages[posted:]]
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    posts = [load.encode_request("POST", bench.slack_path, body, form | h) for body, h in clicks]
    with bench.measuring("Slack: click and update", count, completes=count):
        bench.send(posts)


def webhooks(bench: Bench, count: int) -> None:
    orders = measures.new_orders(count)
    measures.park(bench.engine, "set", orders, batch=100)
    posts = load.encode([(bench.vendor_path, order_event(order)) for order in orders], _TOKEN)
    with bench.measuring("Webhook that ends a wait", count, completes=count):
        bench.send(posts)


def _run_loop(bench: Bench, name: str, workflow: str, items: list[Any], completes: int) -> None:
    start = bench.engine.start_path.format(workflow), {"input": {"by": "ops", "items": items}}
    with bench.measuring(name, len(items), completes):
        bench.send(load.encode([start], bench.engine.key))


def waiting_loop(bench: Bench, count: int) -> None:
    _run_loop(bench, "Loop item that waits", "loop", [{"sku": n} for n in range(count)], 1)


def child_workflows(bench: Bench, count: int) -> None:
    _run_loop(bench, "Child, one by one", "one-by-one", list(range(count)), count + 1)
    _run_loop(bench, "Child, 100 at a time", "side-by-side", list(range(count)), count + 1)


def python_starts(bench: Bench, count: int) -> None:
    inputs = [order_input(order) | {"n": 1} for order in measures.new_orders(count)]
    with bench.measuring("ezflow.start, and a Job of one step", count, completes=count):
        for input in inputs:
            ezflow.start("quick", input)


FEATURES: dict[str, Callable[[Bench, int], None]] = {
    "approvals": approvals,
    "mail": mail,
    "slack": slack,
    "webhooks": webhooks,
    "loops": waiting_loop,
    "children": child_workflows,
    "start": python_starts,
}


@contextmanager
def set_up() -> Iterator[Bench]:
    with ExitStack() as held:
        enter = held.enter_context
        postgres = enter(PostgresServer(fsync=True))
        relay, smtp = enter(Relay(postgres.port, delay=0)), enter(SmtpServer())
        engine = enter(
            ezflow_on(postgres, relay.url, smtp.url, EZFLOW_ALLOWED_NETWORKS="127.0.0.1/32")
        )
        os.environ.update(engine.stack.env, DJANGO_SETTINGS_MODULE="ezflow.settings")
        django.setup()
        yield Bench(engine, relay, smtp, enter(Slack()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100, help="n")
    parser.add_argument("--only", choices=FEATURES, action="append")
    options = parser.parse_args()
    sizes = (options.items, 10 * options.items)
    with set_up() as bench:
        print(f"{'':36}{'ms an item':>16}{'CPU ms':>16}{'Round trips':>16}")
        print(f"{'Items':36}" + "".join(f"{size:8,}" for size in sizes) * len(Cost._fields))
        for feature in options.only or FEATURES:
            bench.costs.clear()
            for count in (_WARM_UP, *sizes):
                FEATURES[feature](bench, count)
            for name, costs in bench.costs.items():
                columns = zip(*(costs[size] for size in sizes), strict=True)
                cells = "".join(f"{value:8.1f}" for column in columns for value in column)
                print(f"{name:36}{cells}", flush=True)


if __name__ == "__main__":
    main()
