"""Why a Job is where it is, in a sentence or two."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.template.defaultfilters import pluralize
from django.utils.text import get_text_list

from ezflow.console.jobs.data import UNREADABLE, readable, words
from ezflow.console.jobs.history import note_of
from ezflow.console.jobs.open_waits import OpenWait
from ezflow.console.jobs.selection import dotted
from ezflow.operations import health
from ezflow.templatetags.ezflow_console import exact, from_now, span
from workflows.db import clock
from workflows.engine.effects import Waiting, waiting_for
from workflows.models import Effect, Job
from workflows.models.history_kinds import JobHistory
from workflows.models.pauses import why_paused

Status = Job.Status

_MAX_QUEUE_SHOWN = 10_000
_WHY_HELD = {
    "rate": "Calls to it are kept to its configured rate.",
    "throttled": "It has asked EzFlow to slow down.",
    "down": "It is not available, and is tried again until it is.",
}


class Diagnosis(NamedTuple):
    # A step status, which gives it its colour and icon.
    tone: str
    headline: str
    details: Sequence[str] = ()


def diagnose(job: Job, waits: Sequence[OpenWait], waiting: int) -> Diagnosis:
    """Explain a Job's status. `waits` are its first open waits, and `waiting` counts them all."""
    if job.finished_at:
        return _ending(job, span(job.finished_at - job.created_at))
    if job.epoch != job.workflow.epoch:
        return Diagnosis("failed", "Its workflow was disabled, so it is about to be failed.")
    if pause := why_paused(job.workflow):
        return Diagnosis("waiting", pause.message, list(_while_paused(waits)))
    if job.failed_turns:
        tries = f"It is kept as it is and tried again; {job.failed_turns:,} so far have failed."
        return Diagnosis("failed", f"Stalled: {words(lambda: job.error_message)}", [tries])
    engine = _engine_warnings(job, waits)
    if job.status == Status.QUEUED:
        return Diagnosis("running", "Queued: no worker has taken it up yet.", engine)
    if closed := _closed_window(job):
        call, opens_at = closed
        opens = f"It opens {from_now(opens_at)}, at {exact(opens_at)}."
        details = [
            opens,
            *last_failure(job, call),
            *(f"It is also waiting {purpose(each)}." for each in waits[:1]),
        ]
        return Diagnosis(
            "waiting", f"Step “{call.node_id}” is waiting for its send window.", details
        )
    if held := _held_call(job):
        call, destination = held
        headline = f"Step “{call.node_id}” is waiting for {destination.destination}."
        details = [_describe_queue(destination), *last_failure(job, call)]
        for wait in (wait for wait in waits if wait.wait.step_id == call.step_id):
            details += [*obstacles(wait), _deadline(wait)]
        return Diagnosis("waiting", headline, [*details, *engine])
    if job.status == Status.RUNNING or not waits:
        return _running(job, engine)
    wait = next((each for each in waits if any(obstacles(each))), waits[0])
    more = [f"{waiting - 1:,} more {pluralize(waiting - 1, 'wait is,waits are')} open."]
    item = f"Item {dotted(wait.wait.index)}: waiting" if wait.wait.index else "Waiting"
    details = [*obstacles(wait), _deadline(wait), *(more if waiting > 1 else []), *engine]
    return Diagnosis("waiting", f"{item} {purpose(wait)}.", details)


def _while_paused(waits: Sequence[OpenWait]) -> Iterator[str]:
    yield "No step, call or mail begins. Answers and events are stored, and count if in time."
    for wait in waits[:1]:
        yield f"It is waiting {purpose(wait)}."
        is_overdue = wait.wait.closes_at <= clock.now()
        yield (
            "Its deadline has passed, and fires after the pause." if is_overdue else _deadline(wait)
        )


def _engine_warnings(job: Job, waits: Sequence[OpenWait]) -> list[str]:
    """Warn that the sweep has stopped, but only for a Job that has work pending."""
    overdue = any(each.wait.closes_at <= clock.now() for each in waits)
    unsent = any(asked.delivery == "pending" for each in waits for asked in each.silent)
    has_work = job.status != Status.WAITING or overdue or unsent
    return [sweep] if has_work and (sweep := health.check_sweep()) != health.OK else []


def _ending(job: Job, took: str) -> Diagnosis:
    if job.status == Status.COMPLETED:
        return Diagnosis("completed", f"Completed in {took}.")
    if job.status == Status.CANCELLED:
        entry = job.history.filter(kind=JobHistory.JOB_CANCELLED).last()
        by = f" by {entry.actor}" if entry and entry.actor else ""
        return Diagnosis("cancelled", f"Cancelled{by} after {took}.")
    where = f" at “{job.error_node}”" if job.error_node else ""
    return Diagnosis("failed", f"Failed{where}: {words(lambda: job.error_message)}")


def _running(job: Job, engine: list[str]) -> Diagnosis:
    calls = Effect.objects.filter(job=job).defer("sealed_request")
    call = calls.order_by("-attempt", "due_at").first()
    if call is None or job.due_at:
        return Diagnosis("running", "Running its next steps.", engine)
    if call.claim or not call.attempt:
        return Diagnosis("running", f"Running “{call.node_id}”.", engine)
    of_all = "" if call.patient and call.deferred_at else f" of {call.max_attempts}"
    attempt = f"attempt {call.attempt + 1}{of_all} is due {from_now(call.due_at)}"
    details = [*last_failure(job, call), *engine]
    return Diagnosis("running", f"Retrying “{call.node_id}”: {attempt}.", details)


def last_failure(job: Job, call: Effect) -> list[str]:
    failures = job.history.filter(
        kind=JobHistory.ATTEMPT_FAILED, node_id=call.node_id, index=call.index
    )
    return [note_of(entry).text for entry in failures.order_by("-id")[:1]]


def _held_call(job: Job) -> tuple[Effect, Waiting] | None:
    """Return the Job's next call, if its destination's pace holds it back."""
    calls = Effect.objects.filter(job=job, claim=None, outlives_step=False).exclude(destination="")
    call = calls.defer("sealed_request").order_by("due_at").first()
    waiting = call and waiting_for(call)
    return (call, waiting) if call and waiting else None


def _closed_window(job: Job) -> tuple[Effect, datetime] | None:
    """Return the Job's next call and when its send window opens, if that holds it back."""
    calls = Effect.objects.filter(job=job, claim=None, outlives_step=False)
    call = calls.defer("sealed_request").order_by("due_at").first()
    opens_at = call and readable(lambda: call.window_opens_at(clock.now()))
    return (call, opens_at) if call and opens_at else None


def _describe_queue(waiting: Waiting) -> str:
    length = waiting.queue_length
    count = f"Over {_MAX_QUEUE_SHOWN:,}" if length > _MAX_QUEUE_SHOWN else f"{length:,}"
    queue = f"{count} {pluralize(length, 'call is,calls are')} in its queue."
    is_later = waiting.next_call_at - clock.now() >= timedelta(seconds=1)
    next_call = f" The next is due {from_now(waiting.next_call_at)}." if is_later else ""
    return f"{_WHY_HELD[waiting.reason]} {queue}{next_call}"


def purpose(open_wait: OpenWait) -> str:
    wait = open_wait.wait
    names = [str(asked.recipient) for asked in open_wait.awaited or open_wait.silent]
    if len(names) > 3:
        names[2:] = [f"{len(names) - 2} others"]
    people = get_text_list(list(names), "or")
    if quorum := open_wait.quorum:
        needed = quorum - open_wait.approvals
        if needed > 1:
            return f"for {needed} approvals, from {people or 'the channel'}"
        return f"for {people or 'someone in the channel'} to approve or reject"
    match wait.kind:
        case "callback":
            return f"for a callback from {people or 'the service that was called'}"
        case "event":
            return f"for the event “{wait.event}”{_about(open_wait)}"
        case "decision":
            actions = get_text_list([f"“{action}”" for action in open_wait.actions], "or")
            return f"for a decision: {actions}" if actions else "for a decision"
        case "child":
            return f"for a child Job of “{open_wait.data.get('workflow', wait.node_id)}”"
        case "delay" | "timer":
            return f"for the {wait.kind} “{wait.node_id}” to run out"
    return f"for an answer from {people}" if people else f"at “{wait.node_id}”"


def _about(open_wait: OpenWait) -> str:
    if open_wait.sent:
        return f" on the message to {open_wait.sent[0].message.recipient}"
    key = open_wait.wait.correlation_id
    return f" with correlation id “{key}”" if key else ""


def obstacles(open_wait: OpenWait) -> Iterator[str]:
    if not open_wait.data:
        yield f"The wait's own data: {UNREADABLE}"
    for asked in [asked for asked in open_wait.silent if asked.revoked][:2]:
        yield f"{asked.revoked} They can't answer, so reassign their request."
    unreached = [a for a in open_wait.awaited if a.delivery in ("failed", "retrying")]
    for asked in unreached[:2]:
        yield f"The mail to {asked.recipient} has not been delivered: {asked.error}"
    if any(asked.delivery == "failed" for asked in unreached):
        yield "If the address is wrong, reassign the request. If it is right, resend it."
    if error := open_wait.request_error:
        yield f"The request that carries the link has not got through: {error}"
    if posts := open_wait.data.get("ignored"):
        count = f"{posts['count']:,} {pluralize(posts['count'], 'post was,posts were')}"
        yield f"{count} passed over. The last: {posts['last']['reason']}"
    if open_wait.ignored:
        yield open_wait.ignored[0].text


def _deadline(open_wait: OpenWait) -> str:
    deadline = open_wait.wait.closes_at
    if deadline <= clock.now():
        return "Its deadline has passed, and the timeout is about to run."
    if deadline < open_wait.wait.expires_at:
        return f"It is withdrawn {from_now(deadline)}, at the deadline of a wait that it races."
    return f"The deadline is {from_now(deadline)}. Then {open_wait.at_deadline}."
