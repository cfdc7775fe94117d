"""A run's figures and verdict, as text."""

from collections import Counter

from chaos.evidence import cases_of

_EXAMPLES = 3


def figures(evidence):
    cases, jobs = cases_of(evidence), evidence["jobs"]
    own = [case.job for case in cases if case.job]
    tries = [one for case in cases for request in case.requests for one in request.tries]
    calls = Counter((call["case"], call["node"]) for call in evidence["calls"] if call["receipt"])
    ids = Counter(notification["id"] for notification in evidence["notifications"])
    steps = [call for call in evidence["calls"] if "attempt" in call and call["receipt"]]
    history = [entry for job in jobs for entry in job["history"]]
    errors = [(entry["detail"] or {}).get("code") for entry in history]
    faults = [f"{each['target'].partition('.')[0]} {each['harm']}" for each in evidence["faults"]]
    rows = {
        "Faults": _tally(faults),
        "Jobs": _tally(job["status"] for job in own),
        "Failed Jobs": _tally(job["error"]["code"] for job in own if job["status"] == "FAILED"),
        "Parents": _tally(c.jobs[0]["status"] for c in cases if c.flow == "parent" and c.jobs),
        "Clean-up Jobs": _count(job["workflow"] == "clean-up" for job in jobs),
        "Scheduled Jobs": _count(job["scheduledAt"] for job in jobs),
        "Upgrades": _tally("moved" if u["moved"] else "refused" for c in cases for u in c.upgrades),
        "People who left a group": _count(case.leavings for case in cases),
        "Increments of one counter": f"{evidence['stored'].get('count', 0):,}",
        "Notifications": f"{len(ids):,}, of which {_count(n > 1 for n in ids.values())} repeated",
        "Waits": _tally(wait["outcome"] or "open" for job in own for wait in job["waits"]),
        "Answers": _tally(a.verdict for case in cases for a in case.answers.values()),
        "Requests": _tally(one["status"] or "cut off" for one in tries),
        "Mails": f"{evidence['mails']:,}",
        "Calls": f"{len(calls):,}, of which {sum(n > 1 for n in calls.values()):,} were repeated",
        "Payments": f"{sum(len(case.payments) for case in cases):,}",
        "Calls refused with 429": _count(call["status"] == 429 for call in evidence["calls"]),
        "Python steps that acted, and then": _tally(call["then"] or "return" for call in steps),
        "Retries after a lapsed lease or a crash": f"{errors.count('worker_lost'):,}",
        "Writes refused by the full disk": f"{evidence['writesRefused']:,}",
    }
    heading = f"Seed {evidence['seed']}, {evidence['seconds']:.0f} s"
    return "\n".join([heading, *(f"  {name}: {value}" for name, value in rows.items())])


def _count(values):
    return f"{sum(map(bool, values)):,}"


def _tally(values):
    counts = Counter(values)
    parts = ", ".join(f"{name}: {count:,}" for name, count in counts.most_common())
    return f"{counts.total():,} ({parts})" if counts else "0"


def verdict(violations):
    lines = []
    for rule, count in Counter(violation.rule for violation in violations).items():
        examples = [violation for violation in violations if violation.rule == rule][:_EXAMPLES]
        lines += [f"{rule}: {count:,}", *(f"  {each.subject}: {each.text}" for each in examples)]
    return "\n".join(lines) or "No rule was broken."
