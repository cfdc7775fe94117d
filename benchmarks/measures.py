"""The measures of step, wait, step that any engine can be put through."""

import random
import statistics
import time
from collections.abc import Iterable
from typing import Any
from uuid import uuid4

import psutil

from benchmarks import load
from benchmarks.distance import Relay
from benchmarks.engines import Engine, EzFlow

# Long enough for what a phase left behind to be done, and for the system to be idle.
SETTLE = 0.3
_SAMPLES = 40


def new_orders(count: int) -> list[str]:
    return [uuid4().hex for _ in range(count)]


def park(engine: Engine, workflow: str, orders: list[str], due: float = 0, batch: int = 1) -> float:
    requests = engine.starts(workflow, orders, due, batch)
    rate = len(orders) / engine.seconds_until(engine.parked_query, len(orders), requests)
    time.sleep(SETTLE)
    return rate


def resume(engine: Engine, orders: list[str], batch: int = 1) -> float:
    requests = engine.events(orders, batch)
    return len(orders) / engine.seconds_until(engine.finished_query, len(orders), requests)


def rates(engine: Engine, workflow: str, runs: int, batch: int = 1) -> tuple[float, float]:
    """Returns the parks and the resumes a second, with `batch` to a call."""
    orders = new_orders(runs)
    return park(engine, workflow, orders, batch=batch), resume(engine, orders, batch)


def _median_delay(engine: Engine, since: dict[str, float], finished_before: int) -> float:
    """Returns the median milliseconds from each order's moment to its last Python step."""
    engine.wait_for(engine.finished_query, finished_before + len(since))
    called = engine.marks.latest("step")
    return 1000 * statistics.median(called[order] - moment for order, moment in since.items())


def _one_by_one(engine: Engine, requests: dict[str, bytes]) -> float:
    finished, posted = engine.count(engine.finished_query), {}
    for order, request in requests.items():
        time.sleep(SETTLE / 2)
        posted[order] = time.time()
        load.send([request], engine.ports)
    return _median_delay(engine, posted, finished)


def idle_resume(engine: Engine) -> float:
    """Milliseconds from just before an event is posted, to the call of the next Python step."""
    orders = new_orders(_SAMPLES)
    park(engine, "python", orders)
    return _one_by_one(engine, dict(zip(orders, engine.events(orders), strict=True)))


def _approvals(engine: EzFlow, workflow: str, smtp: Any) -> dict[str, bytes]:
    """Parks Jobs on approvals, and builds the POST of each one's link."""
    orders, sent = new_orders(_SAMPLES), len(smtp.messages)
    park(engine, workflow, orders)
    mails = smtp.wait_for(sent + len(orders))[sent:]
    links = {o: next(mail for mail in mails if o in mail.text).link_urls[0] for o in orders}
    return {order: load.encode_link(link) for order, link in links.items()}


def idle_approval(engine: EzFlow, smtp: Any) -> float:
    """Milliseconds from just before an approver's POST, to the call of the next Python step."""
    return _one_by_one(engine, _approvals(engine, "approval", smtp))


def approval_round_trips(engine: EzFlow, smtp: Any, relay: Relay) -> float:
    """Counts those of an approver's POST and of the turn that finishes the Job."""
    counts = []
    for request in _approvals(engine, "approval-set", smtp).values():
        before = relay.round_trips
        load.send([request], engine.ports)
        time.sleep(SETTLE / 2)
        counts.append(relay.round_trips - before)
    # The median leaves out the few that a sweep fell into.
    return statistics.median(counts)


def timers_at_once(engine: Engine, runs: int, park_rate: float) -> float:
    goal, due = engine.count(engine.finished_query) + runs, time.time() + 1.5 * runs / park_rate + 1
    park(engine, "timer", new_orders(runs), due)
    if time.time() > due:
        raise SystemExit("The timers were due before all were set. Is the machine busy?")
    time.sleep(due - time.time())
    engine.wait_for(engine.finished_query, goal)
    return time.time() - due


def lone_timer(engine: Engine) -> float:
    """Milliseconds from a timer's due time to the call of the Python step after it."""
    gaps, due, timers = random.Random(0), time.time() + 3, {}
    finished = engine.count(engine.finished_query)
    for order in new_orders(_SAMPLES):
        timers[order] = due = due + gaps.uniform(0.1, 0.25)
        load.send(engine.starts("timer", [order], due), engine.ports)
    time.sleep(due + SETTLE - time.time())
    return _median_delay(engine, timers, finished)


def family(processes: Iterable[Any]) -> list[psutil.Process]:
    parents = [psutil.Process(process.pid) for process in processes if process.running]
    return [*parents, *(child for each in parents for child in each.children(recursive=True))]


def memory(engine: EzFlow) -> float:
    """Megabytes (PSS) of the Procfile's processes, with their step processes."""
    return (
        sum(each.memory_full_info().pss for each in family(engine.stack.processes.values())) / 1e6
    )
