"""Records the results of attempts. Only the worker that still holds the claim may do so."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import TypeAlias

from django.db import transaction

from workflows.db import clock
from workflows.db.sql import OUTAGES
from workflows.db.statements import InIds, Statement
from workflows.definition.outcomes import Failed, with_details
from workflows.definition.values import format_time
from workflows.engine.effects import pacing
from workflows.engine.effects.attempts import perform, renew
from workflows.engine.effects.claims import Attempt, claim_batch
from workflows.engine.effects.kinds import NOT_STARTED, EffectError, registered_effects
from workflows.engine.effects.lanes import end_rests
from workflows.engine.effects.paces import delete_idle_paces, ensure_paces, lock_paces, save_paces
from workflows.engine.effects.retries import (
    OFTEN_REFUSED,
    final_error,
    is_tried_patiently,
    next_try,
    uses_no_attempt,
)
from workflows.engine.job_errors import clear_stall_at_call, stall_at_call
from workflows.engine.transaction import JobTransaction, lock_jobs
from workflows.models import Effect, Step
from workflows.models.history_kinds import JobHistory
from workflows.models.monitoring import EFFECT_FAILURES, EFFECT_RETRIES, increment_counter
from workflows.queue.error_handling import report_error, retry_singly_on_error, warn_on_commit
from workflows.queue.runner import BATCH_SIZE
from workflows.queue.wakeups import EFFECTS, notify

_MAX_FAILED_WRITES = 3
# Writing a result takes several copies of it.
_MAX_BYTES_PER_WRITE = 4 * 1024 * 1024

_EFFECTS = Effect.objects.filter(InIds("id", "ids"))
_CLAIMS = Statement(_EFFECTS.select_for_update().values_list("id", "claim", "withdrawn"))

# Takes the turns that a transaction's results have made due.
Advance: TypeAlias = Callable[[JobTransaction], None]


def record(attempts: list[Attempt], advance: Advance | None = None) -> list[Attempt]:
    """Records results, and returns those to try again. Other failures are left to their lease.

    If anything fails, each result is recorded alone and without its turn, so no turn can lose one.
    """
    to_retry = []

    def on_error(attempt: Attempt, error: Exception) -> None:
        if isinstance(error, OUTAGES):
            # In a real outage this raises, and the caller keeps every result.
            renew([attempt.effect])
            attempt.failed_writes += 1
            if attempt.failed_writes < _MAX_FAILED_WRITES:
                to_retry.append(attempt)
                return
        report_error("Recording", error, attempt.effect.job_id)

    _update_paces([attempt for attempt in attempts if not attempt.counted])
    for batch in _in_batches(attempts):
        with retry_singly_on_error(batch, lambda attempt: _record([attempt]), on_error):
            _record(batch, advance)
    return to_retry


def run_effects(advance: Advance | None = None) -> int:
    """Runs one batch on this thread, where a worker's dispatcher would use many."""
    batch = claim_batch(BATCH_SIZE)
    done = len(batch.attempts)
    # Each is let go of once it is recorded, since its result may be large.
    for unrecorded in _in_batches(perform(batch.attempts.pop(0)) for _ in range(done)):
        while unrecorded:
            unrecorded = record(unrecorded, advance)
    return done or int(batch.more)


def _in_batches(attempts: Iterable[Attempt]) -> Iterator[list[Attempt]]:
    batch, size = [], 0
    for attempt in attempts:
        batch.append(attempt)
        size += attempt.size
        if size > _MAX_BYTES_PER_WRITE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _update_paces(attempts: list[Attempt]) -> None:
    """Tells each destination's pace what it refused and, if it is being watched, what it took."""
    refused = [
        (each, error, error.pushback)
        for each in attempts
        if (error := each.error) and error.pushback and each.effect.destination
    ]
    keys = {attempt.effect.destination for attempt, _, _ in refused}
    if any(attempt.slot is None for attempt, _, _ in refused):
        delete_idle_paces()
        ensure_paces(keys)
    accepted = [
        attempt
        for attempt in attempts
        if attempt.slot and attempt.slot.pace.round_began_at and _was_accepted(attempt)
    ]
    if not (refused or accepted):
        return
    with transaction.atomic():
        paces = lock_paces(keys.union(attempt.effect.destination for attempt in accepted))
        now = clock.now()
        down = [pace for pace in paces.values() if pace.failing_since and not pace.throttled]
        for attempt in accepted:
            if pace := paces.get(attempt.effect.destination):
                pacing.note_accepted(pace, _round(attempt), now)
        for attempt, error, pushback in refused:
            pace = paces.get(attempt.effect.destination)
            # One that is refused again and again while others get through says nothing of them.
            if pace and not (attempt.effect.refusals >= OFTEN_REFUSED and pace.accepted):
                pacing.note_refused(pace, _round(attempt), now, pushback, error.retry_after)
        save_paces(paces.values())
        for pace in down:
            if not pace.failing_since:
                end_rests(pace.key, now)
    for attempt in attempts:
        attempt.counted = True


def _was_accepted(attempt: Attempt) -> bool:
    """Says whether the destination dealt with the call, if only to reject this one."""
    error = attempt.error
    if error is None:
        return not (attempt.postponed or attempt.missing)
    return attempt.called and not error.pushback


def _round(attempt: Attempt) -> int:
    return attempt.slot.pace.round if attempt.slot else 0


def _record(attempts: list[Attempt], advance: Advance | None = None) -> None:
    with lock_jobs({attempt.effect.job_id for attempt in attempts if attempt.effect.job_id}) as tx:
        stored = _CLAIMS.values(ids=[attempt.effect.id for attempt in attempts])
        withdrawn = {(effect_id, token): flag for effect_id, token, flag in stored}
        for attempt in attempts:
            effect = attempt.effect
            # The fence: a worker that lost its lease has no say.
            if (effect.id, effect.claim) not in withdrawn:
                continue
            if effect.job_id:
                effect.job = tx.jobs[effect.job_id]
            effect.withdrawn = withdrawn[effect.id, effect.claim]
            if _conclude(tx, attempt):
                tx.delete(Effect, effect.id)
        if advance:
            advance(tx)


def _conclude(tx: JobTransaction, attempt: Attempt) -> bool:
    """Applies an attempt's result. Returns whether the effect is finished."""
    effect, error = attempt.effect, attempt.error
    if attempt.postponed:
        increment_counter(EFFECT_RETRIES, effect.kind)
        # Under a lease that nobody holds, a withdrawn effect is concluded when that lapses.
        if not effect.withdrawn:
            _release(effect, attempt=effect.attempt - 1)
        return False
    if attempt.missing:
        return _keep_until_code_is_back(tx, effect, attempt.missing)
    clear_stall_at_call(tx, effect)
    kind = registered_effects[effect.kind]
    if error is None:
        kind.succeeded(tx, effect, attempt.result)
        return True
    if attempt.paused and not effect.withdrawn:
        _release(effect, due_at=effect.due_at, attempt=effect.attempt - 1)
        # The pause may have ended since.
        notify(EFFECTS)
        return False
    if attempt.held_until and not effect.withdrawn:
        _hold_until_window_opens(tx, effect, attempt.held_until)
        return False
    due_at = next_try(effect, error, tx.now)
    if due_at is None:
        failure = final_error(kind, effect, error)
        kind.failed(tx, effect, with_details(failure, error.details))
        increment_counter(EFFECT_FAILURES, effect.kind)
        details = {"code": failure.code, "node_id": effect.node_id, "effect": effect.kind}
        warn_on_commit("An effect failed for good.", effect.job, **details)
        return True
    _schedule_retry(tx, effect, error, due_at)
    return False


def _hold_until_window_opens(tx: JobTransaction, effect: Effect, opens_at: datetime) -> None:
    """Releases an effect, using no attempt. Closed hours don't count towards its 24-hour limit."""
    since = effect.deferred_at and min(effect.deferred_at + (opens_at - tx.now), opens_at)
    _release(effect, due_at=opens_at, attempt=effect.attempt - 1, deferred_at=since)
    tx.add_history(effect.job, JobHistory.SEND_WINDOW_CLOSED, effect, until=format_time(opens_at))
    notify(EFFECTS, opens_at)


def _keep_until_code_is_back(tx: JobTransaction, effect: Effect, missing: Failed) -> bool:
    """Releases an effect that was not called, using no attempt. Returns whether it is finished."""
    if effect.withdrawn:
        if effect.id == effect.step_id:
            tx.change(Step(id=effect.id), status=Step.Status.CANCELLED, finished_at=tx.now)
        return True
    due_at = stall_at_call(tx, effect, missing)
    _release(effect, due_at=due_at, attempt=effect.attempt - 1)
    notify(EFFECTS, due_at)
    return False


def _schedule_retry(
    tx: JobTransaction, effect: Effect, error: EffectError, due_at: datetime
) -> None:
    notify(EFFECTS, due_at)
    if error.code == NOT_STARTED and effect.destination:
        # It missed its slot. It keeps its place, and its destination's pace holds it back.
        _release(effect, due_at=effect.due_at, attempt=effect.attempt - 1)
        return
    increment_counter(EFFECT_RETRIES, effect.kind)
    is_free, values = uses_no_attempt(effect, error), dict[str, object](due_at=due_at)
    if is_free or is_tried_patiently(effect, error):
        values.update(deferred_at=effect.deferred_at or tx.now)
    if is_free:
        values.update(attempt=effect.attempt - 1, refusals=effect.refusals + 1)
    _release(effect, **values)
    # A long outage leaves one entry in the history, not one for each probe.
    if not (is_free and effect.refusals):
        registered_effects[effect.kind].will_retry(tx, effect, Failed(error.code, error.message))


def _release(effect: Effect, **values: object) -> None:
    # Another result in this batch may have ended the step, and withdrawn this effect with it.
    row = Effect.objects.filter(id=effect.id)
    if not row.filter(withdrawn=False).update(claim=None, **values):
        row.delete()
