import argparse
import sys
from functools import partial
from pathlib import Path

from chaos.checker import check
from chaos.faults import PROCESSES, draw_faults
from chaos.installation import Infrastructure, interruptible
from chaos.report import figures, verdict
from chaos.run import Plan, run
from tests.support.processes import MissingProgramError

_JOBS_A_SECOND = 70
# A small run is stretched, so that its faults don't all come at once.
_SECONDS_FOR_A_FAULT, _LONGEST_STRETCH = 1.2, 144


def skew(text):
    name, _, seconds = text.partition("=")
    if name not in PROCESSES:
        raise argparse.ArgumentTypeError(f"The processes are {', '.join(PROCESSES)}.")
    return name, int(seconds)


def main():
    parser = argparse.ArgumentParser("python -m chaos", description="Run EzFlow under faults.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=5000, help="from 1 to 50,000")
    parser.add_argument("--faults", type=int, default=120, help="from 0 to 1,000")
    parser.add_argument("--keep", type=Path, help="a directory to leave the logs and evidence in")
    parser.add_argument("--no-full-disk", action="store_true", help="leave out that fault")
    parser.add_argument("--pgbouncer", action="store_true", help="use one, in transaction mode")
    parser.add_argument("--max-connections", type=int, default=300, help="PostgreSQL's setting")
    parser.add_argument(
        "--skew",
        type=skew,
        action="append",
        default=[],
        metavar="PROCESS=SECONDS",
        help="put a process's clock ahead or behind, as in worker.2=60 or web=-60",
    )
    options = parser.parse_args()
    if not (1 <= options.jobs <= 50_000 and 0 <= options.faults <= 1000):
        parser.error("There may be 1 to 50,000 Jobs, and 0 to 1,000 faults.")
    if keep := options.keep and options.keep.resolve():
        keep.mkdir(parents=True, exist_ok=True)

    interruptible()
    stretched = min(options.faults * _SECONDS_FOR_A_FAULT, _LONGEST_STRETCH)
    seconds = max(options.jobs / _JOBS_A_SECOND, stretched)
    without = ["disk full"] if options.no_full_disk else []
    faults = draw_faults(options.seed, options.faults, seconds, without)
    infrastructure = Infrastructure(options.pgbouncer, options.max_connections, dict(options.skew))
    plan = Plan(
        options.seed, options.jobs, seconds, faults, infrastructure=infrastructure, shortest_wait=12
    )
    try:
        evidence = run(plan, keep, partial(print, flush=True))
    except MissingProgramError as error:
        sys.exit(str(error))
    violations = check(evidence)
    print(figures(evidence), verdict(violations), sep="\n")
    sys.exit(bool(violations))


main()
