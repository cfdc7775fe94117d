"""Jobs that start on version 2 and are moved back to version 1. A call says which one made it."""

from math import inf

from chaos.evidence import CLOCK_SLACK, seconds


def upgrade_broken(case):
    if case.flow != "upgraded":
        return
    version, moves = case.job["version"], len(case.history("job_upgraded"))
    if (version, moves) not in ((2, 0), (1, 1)):
        yield f"It is on version {version} after {moves} moves."
    elif not moves and any(upgrade["moved"] for upgrade in case.upgrades):
        yield "Its move was acknowledged, and it has not moved."
    elif moves and all(_surely_refused(upgrade) for upgrade in case.upgrades):
        yield "It has moved, and no move was taken."


def _surely_refused(upgrade):
    return not upgrade["moved"] and all(one["status"] == 200 for one in upgrade["tries"])


def wrong_version_ran(case):
    """Check that a step acted as the version that its Job was on when the step ended."""
    moved = min((seconds(entry["at"]) for entry in case.history("job_upgraded")), default=inf)
    for call in case.calls:
        step = case.steps.get((call["node"], ()))
        if "version" in call and call["receipt"] and step and step["finishedAt"]:
            since_move = seconds(step["finishedAt"]) - moved
            if abs(since_move) > CLOCK_SLACK and call["version"] != (1 if since_move > 0 else 2):
                yield f"{call['node']} acted as version {call['version']}."
