"""How Jobs start and end."""

from chaos.evidence import ACCEPTED, REFUSED, seconds

_FINISHED = ("COMPLETED", "FAILED", "CANCELLED")
_WITH_ON_ABORT = ("approval", "access")
_PAYING = ("approval", "quorum", "slack", "group", "parent", "python-payment")
# A Python step raises if the partner drops its connection.
_MAY_HAVE_PAID = ("outcome_unknown", "step_error")
# None is a connection that broke, and 503 says that the database is away.
_FAIR_STATUSES = (None, 200, 201, 202, 404, 409, 503)


def start_lost(case):
    for job_id in case.started - {job["id"] for job in case.jobs}:
        yield f"The start of {job_id} was acknowledged, and there is no such Job."
    if not any(start.acknowledgements for start in case.starts):
        yield "Its start was never taken."


def start_doubled(case):
    if len(case.jobs) > 1:
        yield f"One start made {len(case.jobs)} Jobs."


def job_failed(case):
    """Only a payment may fail, since it can't be repeated, or a question that never left in time.

    If the payment was made, that must be said.
    """
    if case.job["status"] != "FAILED":
        return
    error = case.job["error"]
    if error["code"] == "delivery_failed" and _was_never_asked(case):
        return
    if error["nodeId"] != "accept" or case.flow not in _PAYING:
        yield f"It failed at {error['nodeId']} with {error['code']}: {error['message']}"
    elif case.payments and error["code"] not in _MAY_HAVE_PAID:
        yield f"It paid, and failed with {error['code']}."


def _was_never_asked(case):
    ended = max(seconds(wait["endedAt"]) for wait in case.job["waits"])
    sent = case.history("mail_sent", "slack_posted", "request_sent")
    # A question that left in the second half of its Job's time may have come too late.
    halfway = (seconds(case.job["createdAt"]) + case.deadline) / 2 - 0.001
    reached = {entry["detail"].get("to") for entry in sent if seconds(entry["at"]) < halfway}
    reached -= {f"{person}.{case.name}@example.com" for person in case.leavings}
    return ended >= case.deadline - 0.001 and len(reached) < case.quorum


def cancel_broken(case):
    if not case.jobs:
        return
    verdicts, status = {cancel.verdict for cancel in case.cancels}, case.jobs[0]["status"]
    if ACCEPTED in verdicts and status != "CANCELLED":
        yield f"Its cancel was acknowledged, and it is {status}."
    if verdicts <= {REFUSED} and status == "CANCELLED":
        yield "It is cancelled, and no cancel was taken."


def clean_up_not_once(case):
    expected = case.flow in _WITH_ON_ABORT and case.job["status"] in ("FAILED", "CANCELLED")
    started = len(case.history("clean_up_started"))
    revoked = any(call["path"] == "/revoke" and call["receipt"] for call in case.calls)
    if (started, revoked) != (expected, expected):
        yield f"It is {case.job['status']}, with {started} clean-ups, and revoked is {revoked}."


def unfair_status(case):
    statuses = {one["status"] for request in case.requests for one in request.tries}
    for status in statuses.difference(_FAIR_STATUSES):
        yield f"A client was answered {status}."


def job_stranded(evidence):
    for job in evidence["jobs"]:
        is_open = any(not wait["alreadyExecuted"] for wait in job["waits"])
        if job["status"] not in _FINISHED or is_open:
            subject = f"{job['session']} ({job['workflow']})"
            yield subject, f"It is {job['status']}" + (", with an open wait." if is_open else ".")


def process_exited(evidence):
    for name, times in evidence["exits"].items():
        yield name, f"It exited by itself {times} times."
