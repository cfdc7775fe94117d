"""EzFlow beside DBOS: step, wait for an event, step. Run it with `make bench`."""

import argparse
import random
import statistics
import time
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from uuid import uuid4

from benchmarks import load
from benchmarks.engines import Engine, EzFlow, dbos_on, ezflow_on
from tests.support.servers import PostgresServer

# Each of our measures, the one of DBOS's that it is held to, and the ratio to reach.
TARGETS = [
    ("parks/s, Python steps", "parks/s, Python steps", ">= 1.2"),
    ("resumes/s, Python steps", "resumes/s, Python steps", ">= 1.2"),
    ("parks/s, SET steps", "parks/s, Python steps", ">= 1.7"),
    ("resumes/s, SET steps", "resumes/s, Python steps", ">= 1.7"),
    ("resumes/s, SET steps, 100 a call", "resumes/s, Python steps", ">= 5"),
    ("idle resume, median ms", "idle resume, median ms", "<= 2"),
    ("timers due at once, s", "timers due at once, s", "<= 1"),
]
# Long enough for what a phase left behind to be done, and for the system to be idle.
SETTLE = 0.3


def new_orders(count: int) -> list[str]:
    return [uuid4().hex for _ in range(count)]


def park(engine: Engine, workflow: str, orders: list[str], due: float = 0) -> float:
    requests = engine.starts(workflow, orders, due)
    rate = len(orders) / engine.seconds_until(engine.parked_query, len(orders), requests)
    time.sleep(SETTLE)
    return rate


def resume(engine: Engine, orders: list[str], batch: int = 1) -> float:
    requests = engine.events(orders, batch)
    return len(orders) / engine.seconds_until(engine.finished_query, len(orders), requests)


def idle_resume(engine: Engine, count: int = 100) -> float:
    """Milliseconds from just before an event is posted, to the call of the next Python step."""
    orders = new_orders(count)
    park(engine, "python", orders)
    goal, posted = engine.count(engine.finished_query) + len(orders), {}
    for order, request in zip(orders, engine.events(orders), strict=True):
        time.sleep(SETTLE / 2)
        posted[order] = time.time()
        load.send([request], engine.ports)
    engine.wait_for(engine.finished_query, goal)
    return 1000 * statistics.median(engine.last_stamp(o) - at for o, at in posted.items())


def timers_at_once(engine: Engine, runs: int, park_rate: float) -> float:
    goal, due = engine.count(engine.finished_query) + runs, time.time() + 2 * runs / park_rate + 2
    park(engine, "timer", new_orders(runs), due)
    if time.time() > due:
        raise SystemExit("The timers were due before all were set. Is the machine busy?")
    time.sleep(due - time.time())
    engine.wait_for(engine.finished_query, goal)
    return time.time() - due


def lone_timers(engine: EzFlow, count: int) -> list[float]:
    """Milliseconds from each timer's due time to the start of the step after it."""
    moments, due, jobs = random.Random(0), time.time() + 5, []
    for _ in range(count):
        due += moments.uniform(0.15, 0.35)
        body = {
            "input": {"order": "lone", "time": datetime.fromtimestamp(due).astimezone().isoformat()}
        }
        path = engine.start_path.format("lone")
        jobs.append((engine.stack.request("POST", path, key=engine.key, data=body).json(), due))
    time.sleep(due + SETTLE - time.time())
    late = []
    for job, due in jobs:
        step = engine.stack.wait_for_job(job["id"], "COMPLETED", key=engine.key)["steps"][-1]
        late.append(1000 * (datetime.fromisoformat(step["startedAt"]).timestamp() - due))
    return late


def rates(engine: Engine, workflow: str, runs: int, batch: int = 1) -> tuple[float, float]:
    orders = new_orders(runs)
    return park(engine, workflow, orders), resume(engine, orders, batch)


def measure(engine: Engine, runs: int) -> dict[str, float]:
    rates(engine, "python", 200)  # Warms the processes up.
    found: dict[str, float] = {}
    found["parks/s, Python steps"], found["resumes/s, Python steps"] = rates(engine, "python", runs)
    if isinstance(engine, EzFlow):
        found["parks/s, SET steps"], found["resumes/s, SET steps"] = rates(engine, "set", runs)
        found["resumes/s, SET steps, 100 a call"] = rates(engine, "set", runs, batch=100)[1]
    found["idle resume, median ms"] = idle_resume(engine)
    found["timers due at once, s"] = timers_at_once(engine, runs, found["parks/s, Python steps"])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dbos", type=Path, help="a virtual environment with dbos-requirements.txt")
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    ours, theirs, late = defaultdict(list), defaultdict(list), []
    with PostgresServer(fsync=True) as postgres:
        for number in range(options.rounds):
            print(f"Round {number + 1} of {options.rounds}", flush=True)
            with ezflow_on(postgres) as ezflow:
                for name, value in measure(ezflow, options.runs).items():
                    ours[name].append(value)
                late += lone_timers(ezflow, 34)
            with dbos_on(postgres, options.dbos) as dbos:
                for name, value in measure(dbos, options.runs).items():
                    theirs[name].append(value)
    print(f"\n{'Every run finished. Medians:':34}{'EzFlow':>8}{'DBOS':>8}{'ratio':>7}  target")
    for name, rival, target in TARGETS:
        a, b = statistics.median(ours[name]), statistics.median(theirs[rival])
        print(f"{name:34}{a:8.4g}{b:8.4g}{a / b:7.2f}  {target}")
    p99 = statistics.quantiles(late, n=100, method="inclusive")[-1]
    print(f"{f'lone timer, p99 ms of {len(late)}':34}{p99:8.3g}{'':15}  < 50")


if __name__ == "__main__":
    main()
