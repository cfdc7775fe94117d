"""Jobs that an event or a schedule starts."""

from collections import Counter
from math import ceil, floor

from chaos.evidence import CLOCK_SLACK, seconds


def trigger_lost(case):
    is_acknowledged = any(start.acknowledgements for start in case.starts)
    if case.flow == "triggered" and is_acknowledged and not case.jobs:
        yield "Its event was acknowledged, and started no Job."


def schedule_not_once(evidence):
    """Check that each schedule started one Job for each minute, and none before its time."""
    schedules, started = evidence["schedules"], Counter()
    for job in evidence["jobs"]:
        if job["scheduledAt"]:
            name, planned = job["input"]["schedule"], seconds(job["scheduledAt"])
            started[name, planned] += 1
            if planned % 60 or seconds(job["createdAt"]) < planned - CLOCK_SLACK:
                yield name, f"Its Job for {job['scheduledAt']} started at {job['createdAt']}."
    minutes = range(ceil(schedules["since"] / 60), floor(schedules["until"] / 60) + 1)
    due = {(name, minute * 60) for name in schedules["names"] for minute in minutes}
    for name, planned in sorted(due | started.keys()):
        if started[name, planned] != 1:
            yield name, f"It started {started[name, planned]} Jobs for the time {planned:.0f}."
