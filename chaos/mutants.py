"""Short runs on a copy of the source with guards cut out, to show that the checker can fail."""

import argparse
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from chaos.checker import check
from chaos.cuts import MUTANTS
from chaos.faults import LONG_FREEZE, Fault
from chaos.installation import interruptible
from chaos.report import verdict
from chaos.run import Plan, run
from tests.support.installations import ROOT

_PACKAGES = ("ezflow", "approvals", "waits", "workflows", "chaos")
_SECONDS_OF_STARTS = 5


class Trial(NamedTuple):
    """One run. Its mutants cut different features, so none can break another's rules."""

    mutants: list[str]
    faults: tuple[Fault, ...] = ()
    patience: float = 30


TRIALS = [
    Trial(["fence"], (Fault(1, "effects", "freeze mid-call", LONG_FREEZE),)),
    Trial(["conditional-update"], patience=10),
    Trial(["condition-only"], patience=150),
    Trial(["re-read-only"], patience=150),
    Trial(["sweep"], (Fault(3, "redis", "kill -9", 10),), patience=15),
    Trial(
        ["storage", "schedule", "trigger", "second-child", "notification-retry", "throttling"],
        (
            # So that Jobs pile up, and share a batch.
            Fault(0, "worker", "freeze", 6),
            Fault(0, "worker.2", "freeze", 6),
            Fault(0, "partner", 429, 18),
        ),
    ),
    Trial(
        ["child-output", "upgrade", "leaver", "notification-id"], (Fault(4, "partner", "drop", 2),)
    ),
    Trial(
        ["child-cancel", "crash", "attempt"],
        (Fault(0, "steps", "crash", 15),),
    ),
]


def behaves_as_foretold(trial, seed):
    mutants = {name: MUTANTS[name] for name in trial.mutants}
    for name, mutant in mutants.items():
        print(f"{name}: without {mutant.removes}", flush=True)
    mix = sum((Counter(mutant.jobs) for mutant in mutants.values()), Counter()) or {"delay": 1}
    with tempfile.TemporaryDirectory(prefix="ezflow-mutant-") as directory:
        source = Path(directory)
        for package in _PACKAGES:
            shutil.copytree(ROOT / package, source / package)
        for cut in (cut for mutant in mutants.values() for cut in mutant.cuts):
            (source / cut.path).write_text(cut.make(source))
        evidence = run(
            Plan(
                seed,
                sum(mix.values()),
                _SECONDS_OF_STARTS,
                list(trial.faults),
                trial.patience,
                source,
                mix=mix,
                firings=1 if "schedule" in mutants else None,
            )
        )
    violations = check(evidence)
    print(verdict(violations))
    broken, results = {violation.rule for violation in violations}, []
    for name, mutant in mutants.items():
        results.append(broken.issuperset(mutant.breaks) if mutant.breaks else not broken)
        caught = f"caught by {' and '.join(mutant.breaks)}"
        expected = caught if mutant.breaks else "held by the other guard"
        print(f"=> {name}: {'' if results[-1] else 'NOT '}{expected}")
    print(f"That took {evidence['seconds']:.0f} s.\n", flush=True)
    return all(results)


def main():
    parser = argparse.ArgumentParser("python -m chaos.mutants", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=MUTANTS, action="append")
    options = parser.parse_args()
    interruptible()
    wanted = options.only or MUTANTS
    trials = [t._replace(mutants=[name for name in t.mutants if name in wanted]) for t in TRIALS]
    results = [behaves_as_foretold(trial, options.seed) for trial in trials if trial.mutants]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
