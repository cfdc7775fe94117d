"""EzFlow beside Restate and DBOS: Python step, wait, Python step. Run it with `make bench`."""

import argparse
import statistics
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from benchmarks import measures
from benchmarks.distance import Relay
from benchmarks.engines import Engine, ezflow_on
from benchmarks.rivals.engines import dbos_on, restate_on
from tests.support.servers import PostgresServer
from tests.support.smtp import SmtpServer

PARKS, RESUMES = "Parks a second", "Resumes a second"
BULK_PARKS, BULK_RESUMES = "Parks a second, 100 to a call", "Resumes a second, 100 to a call"
IDLE_EVENT, IDLE_APPROVAL = "Idle event to the next step, ms", "Idle approval to the next step, ms"
TIMERS, LONE_TIMER = "Timers due at once, each with a step, s", "A lone timer to its step, ms"
ROUND_TRIPS, MEMORY = "Round trips of an approval and its turn", "Idle memory, MB"
NEAR, FAR = "The database on the same machine", "The database 1 ms away, and 1 ms a commit"
# The step processes that a burst has started end after this many seconds.
_UNTIL_IDLE = 16


class Row(NamedTuple):
    measure: str
    # For the ratio to `rival`, or without one for our own figure.
    target: str
    rival: str = ""
    # The rivals' measure that ours is held to, if they lack the same.
    theirs: str = ""


ROWS = [
    Row(PARKS, "at least 0.7", "Restate"),
    Row(RESUMES, "at least 1", "Restate"),
    Row(BULK_PARKS, "at least 2", "Restate", RESUMES),
    Row(BULK_RESUMES, "at least 2", "Restate", RESUMES),
    Row(IDLE_EVENT, "at most 1", "DBOS"),
    Row(IDLE_APPROVAL, "at most 1", "DBOS", IDLE_EVENT),
    Row(TIMERS, "at most 1", "Restate"),
    Row(LONE_TIMER, "at most 8"),
    Row(ROUND_TRIPS, "at most 8"),
    Row(MEMORY, "at most 560"),
]
Figures = dict[str, float]


def measure(engine: Engine, runs: int) -> Figures:
    measures.rates(engine, "python", 200)  # Warms the processes up.
    found = dict(zip((PARKS, RESUMES), measures.rates(engine, "python", runs), strict=True))
    found[TIMERS] = measures.timers_at_once(engine, runs, found[PARKS])
    return found | {
        IDLE_EVENT: measures.idle_resume(engine),
        LONE_TIMER: measures.lone_timer(engine),
    }


def measure_ezflow(postgres: Any, relay: Relay | None, runs: int) -> Figures:
    with SmtpServer() as smtp, ezflow_on(postgres, relay.url if relay else str, smtp.url) as engine:
        found = measure(engine, runs)
        found[IDLE_APPROVAL] = measures.idle_approval(engine, smtp)
        found[BULK_PARKS], found[BULK_RESUMES] = measures.rates(engine, "python", runs, batch=100)
        if relay:
            found[ROUND_TRIPS] = measures.approval_round_trips(engine, smtp, relay)
        else:
            time.sleep(_UNTIL_IDLE)
            found[MEMORY] = measures.memory(engine)
        return found


def measure_all(rivals: Path, runs: int) -> dict[tuple[str, str], Figures]:
    """Runs one round, and returns the figures for each setting and engine."""
    # Restate keeps its own log on the local disk, so its figures stand in both tables.
    with restate_on(rivals) as restate:
        found = dict.fromkeys([(NEAR, "Restate"), (FAR, "Restate")], measure(restate, runs))
    with PostgresServer(fsync=True) as postgres, Relay(postgres.port, delay=0.001) as far:
        for setting, relay in ((NEAR, None), (FAR, far)):
            if relay:
                slow_down_commits(postgres)
            found[setting, "EzFlow"] = measure_ezflow(postgres, relay, runs)
            url = postgres.create_database()
            with dbos_on(url, relay.url(url) if relay else url, rivals) as dbos:
                found[setting, "DBOS"] = measure(dbos, runs)
    return found


def slow_down_commits(postgres: Any) -> None:
    """Makes each flush of the log take 1 ms longer. Commits share a flush, as on a real disk."""
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute("ALTER SYSTEM SET commit_delay = 1000")
        connection.execute("ALTER SYSTEM SET commit_siblings = 0")
        connection.execute("SELECT pg_reload_conf()")


def print_table(setting: str, samples: dict[tuple[str, str, str], list[float]]) -> None:
    def median(engine: str, name: str) -> float | None:
        found = samples.get((setting, engine, name))
        return statistics.median(found) if found else None

    def cell(value: float | None) -> str:
        return f"{'' if value is None else format(value, ',.0f' if value > 99 else '.3g'):>9}"

    print(f"\n{setting:42}{'EzFlow':>9}{'Restate':>9}{'DBOS':>9}{'Ratio':>9}  Target")
    for row in ROWS:
        if (ours := median("EzFlow", row.measure)) is None:
            continue
        theirs = {name: median(name, row.theirs or row.measure) for name in ("Restate", "DBOS")}
        ratio = ours / held_to if (held_to := theirs.get(row.rival)) else None
        judged, bound = ratio or ours, float(row.target.split()[-1])
        is_met = judged >= bound if "least" in row.target else judged <= bound
        target = f"{row.target} of {row.rival}'s" if row.rival else row.target
        cells = "".join(map(cell, (ours, *theirs.values(), ratio)))
        print(f"{row.measure:42}{cells}  {target}{'' if is_met else ': missed'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rivals", type=Path, help="the environment that `make bench` installs")
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3)
    options, samples = parser.parse_args(), defaultdict(list)
    for number in range(options.rounds):
        print(f"Round {number + 1} of {options.rounds}", flush=True)
        for key, figures in measure_all(options.rivals.absolute(), options.runs).items():
            for name, value in figures.items():
                samples[(*key, name)].append(value)
    for setting in (NEAR, FAR):
        print_table(setting, samples)


if __name__ == "__main__":
    main()
