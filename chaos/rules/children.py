"""A parent, whose step `run` waits for one child."""

from chaos.evidence import ACCEPTED, CLOCK_SLACK, seconds


def _run_step(parent):
    return next((step for step in parent["steps"] if step["nodeId"] == "run"), None)


def child_not_once(case):
    if case.flow == "parent" and case.jobs:
        expected = 1 if _run_step(case.jobs[0]) else 0
        if len(case.children) != expected:
            yield f"It has {len(case.children)} children, for {expected} steps that start one."


def child_result_wrong(case):
    if not (case.jobs and len(case.children) == 1):
        return
    parent, child = case.jobs[0], case.children[0]
    if parent["status"] in ("COMPLETED", "FAILED") and parent["status"] != child["status"]:
        yield f"It is {parent['status']}, and its child is {child['status']}."
    elif parent["status"] == "COMPLETED":
        given = {"jobId": child["id"], "status": "COMPLETED", "output": child["output"]}
        if (taken := _run_step(parent)["output"]) != given:
            yield f"It went on with {taken}, and its child gave {given}."


def child_outlived_parent(case):
    cancels = [cancel.told for cancel in case.cancels if cancel.verdict == ACCEPTED]
    if not (cancels and case.children):
        return
    for mark in case.answers.keys() & case.counted():
        if case.answers[mark].sent > min(cancels):
            yield f"{mark} was sent after its parent had been cancelled, and counted."
    for step in case.job["steps"]:
        if (
            step["status"] == "completed"
            and seconds(step["startedAt"]) > min(cancels) + CLOCK_SLACK
        ):
            yield f"{step['nodeId']} began after its parent had been cancelled."
