"""Claims due effects under a lease: by priority, within the thread quotas and each one's pace."""

import time
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from uuid import UUID, uuid4

from django.conf import settings
from django.db import transaction
from django.db.models import DateTimeField, F, Value

from workflows.db import clock
from workflows.db.bulk import update_rows
from workflows.db.statements import InIds, Statement
from workflows.definition.outcomes import Failed
from workflows.definition.values import Json
from workflows.engine.ancestors import held_children
from workflows.engine.effects import pacing
from workflows.engine.effects.kinds import EffectError, FailureKind
from workflows.engine.effects.lanes import (
    Candidate,
    Lane,
    list_lanes,
    place_old_effects,
    read_head,
    separate_paced_hosts,
    spans_workflows,
)
from workflows.engine.effects.paces import (
    end_gap_of_old_mail_rate,
    ensure_paces,
    lock_paces,
    save_paces,
)
from workflows.engine.effects.priority import priority_of
from workflows.engine.effects.retries import PATIENCE
from workflows.engine.effects.slots import Slot
from workflows.engine.effects.thread_quotas import ThreadQuotas
from workflows.models import Effect, Pace
from workflows.models.destinations import MAIL_SERVER
from workflows.models.pauses import IsPaused, last_resumed

LEASE = timedelta(seconds=30)
# A lane that this many claims have passed over counts as one priority higher, so none starves.
_CLAIMS_PER_PRIORITY = 20
# Mail that must wait longer than this is worth a query, to see whether its rate has changed.
_LONG_GAP = timedelta(seconds=5)
# An effect that has been put off for this long is worth a query, to see whether it was paused.
_LONG_DEFERRED = timedelta(minutes=10)

WITH_PAUSES = Effect.objects.annotate(
    workflow_paused_at=F("job__workflow__paused_at"),
    all_paused=IsPaused(Value(None, DateTimeField())),
)
_CHOSEN = Statement(
    WITH_PAUSES.filter(InIds("id", "ids"))
    .select_related("job", "workspace")
    .annotate(current_epoch=F("job__workflow__epoch"))
    .select_for_update(of=("self",), skip_locked=True)
)

# By lane, for this process.
_passed_over: dict[str, int] = {}


@dataclass
class Attempt:
    effect: Effect
    result: Json = None
    error: EffectError | None = None
    # Its place in its destination's pace, if that has one.
    slot: Slot | None = None
    # Its data could not be decrypted, so it is kept for when the key is back.
    postponed: bool = False
    # This process lacks its code, so it is kept for one that has it.
    missing: Failed | None = None
    # Whether `before_call` has let a call go.
    called: bool = False
    # About how many bytes its result has.
    size: int = 0
    # Whether its destination's pace has taken it into account.
    counted: bool = False
    # How often the database, though it was there, would not take the result.
    failed_writes: int = 0
    # On the monotonic clock. It was still wanted at that time.
    claimed_at: float = field(default_factory=time.monotonic)
    # A pause kept its call from leaving, so it goes back as it was.
    paused: bool = False
    # Its send window was closed, and opens at this time.
    held_until: datetime | None = None


@dataclass
class Batch:
    attempts: list[Attempt] = field(default_factory=list)
    # Whether another claim, made at once, may find more.
    more: bool = False
    # The next slot of a destination that has effects waiting.
    next_slot: datetime | None = None


def claim_batch(
    limit: int, quotas: ThreadQuotas | None = None, *, ahead: timedelta = timedelta(0)
) -> Batch:
    """Claims due effects, with those whose destination has a slot no further off than `ahead`."""
    # Without a dispatcher there are no threads to share, and only the bytes are limited.
    return _Claim(limit, quotas or ThreadQuotas(4 * limit, ()), ahead).run()


def is_paused(effect: Effect) -> bool:
    """Says whether a pause holds back an effect that was read from `WITH_PAUSES`."""
    read = vars(effect)
    by_workflow = read["workflow_paused_at"] and not spans_workflows(effect.kind)
    return bool(read["all_paused"] or by_workflow)


class _Claim:
    def __init__(self, limit: int, quotas: ThreadQuotas, ahead: timedelta) -> None:
        self._limit, self._quotas, self._now = limit, quotas, clock.now()
        self._horizon = self._now + ahead
        self._batch = Batch()
        self._paces: dict[str, Pace] = {}
        self._chosen: dict[UUID, tuple[Slot | None, EffectError | None]] = {}
        self._last_resumed = cache(last_resumed)

    def run(self) -> Batch:
        due = [lane for lane in list_lanes() if lane.due_at <= self._now]
        if due and not due[0].name:
            with transaction.atomic():
                self._batch.more = place_old_effects() > 0
            due = [lane for lane in list_lanes() if lane.due_at <= self._now and lane.name]
        mail = (lane for lane in due if lane.destination == MAIL_SERVER.key)
        if any(lane.ready_at > self._now + _LONG_GAP for lane in mail):
            self._batch.more |= end_gap_of_old_mail_rate()
        ready = [each for each in due if each.ready_at <= self._horizon]
        if ready := [lane for lane in ready if self._quotas.free(lane.owner)]:
            with transaction.atomic():
                self._claim_from(ready)
        slots = (
            self._paces[lane.destination].next_call_at
            if lane.destination in self._paces
            else lane.ready_at
            for lane in due
        )
        self._batch.next_slot = min((at for at in slots if at > self._horizon), default=None)
        return self._batch

    def _claim_from(self, lanes: list[Lane]) -> None:
        global _passed_over
        paced = {lane.destination for lane in lanes if lane.next_call_at}
        is_mail = any(lane.destination == MAIL_SERVER.key for lane in lanes)
        if is_mail and settings.EZFLOW_MAIL_RATE and MAIL_SERVER.key not in paced:
            ensure_paces([MAIL_SERVER.key])
            paced.add(MAIL_SERVER.key)
        self._paces = lock_paces(paced)
        passed = {lane.name: _passed_over.get(lane.name, 0) for lane in lanes}
        lanes.sort(key=lambda it: (it.priority * _CLAIMS_PER_PRIORITY - passed[it.name], it.due_at))
        for lane in lanes:
            passed[lane.name] = 0 if self._choose_from(lane) else passed[lane.name] + 1
        # A lane that is only waiting for its slot keeps its count.
        _passed_over = (_passed_over if len(_passed_over) < 10_000 else {}) | passed
        if self._chosen:
            self._lease()
            save_paces(self._paces.values())

    def _choose_from(self, lane: Lane) -> bool:
        """Chooses effects from the head of a lane. Returns whether the lane has had its turn."""
        quotas, owner, pace = self._quotas, lane.owner, self._paces.get(lane.destination)
        limit = min(quotas.free(owner), self._limit - len(self._chosen))
        if limit <= 0 or (pace and pace.next_call_at > self._horizon):
            return False
        before, full_jobs = len(self._chosen), quotas.full_jobs(owner)
        # Read first, since taking a slot ends the pause.
        refused_at = pace.paused_at if pace else None
        for candidate in read_head(lane, self._now, limit, full_jobs, quotas.running):
            if candidate.has_pace and candidate.destination != lane.destination:
                separate_paced_hosts(lane, self._now)
                self._batch.more = True
                break
            if not quotas.admits(owner, candidate.job_id, candidate.size):
                # If its Job has just used its share, the next claim passes over that Job.
                self._batch.more |= len(self._chosen) > before
                continue
            error, slot = self._reason_not_to_run(lane, candidate, pace, refused_at), None
            if pace and not error:
                if pace.next_call_at > self._horizon:
                    break
                slot = Slot(pacing.take_slot(pace, self._now), copy(pace))
            quotas.hold(owner, candidate.job_id, candidate.size)
            self._chosen[candidate.id] = (slot, error)
        return True

    def _reason_not_to_run(
        self, lane: Lane, candidate: Candidate, pace: Pace | None, refused_at: datetime | None
    ) -> EffectError | None:
        if candidate.lease_lapsed:
            return EffectError(FailureKind.CUT_OFF, "worker_lost", "Its worker was lost.")
        # One that gets the next probe has a last try, and fails with the real error.
        if not (pace and pace.failing_since and refused_at) or pace.next_call_at <= self._horizon:
            return None
        # Up to the last refusal only: it may have recovered during a long pause.
        if refused_at - max(pace.failing_since, candidate.waiting_since) <= PATIENCE:
            return None
        if refused_at - self._last_resumed(lane.owner[1]) <= PATIENCE:
            return None
        message = "Its destination has refused every call for 24 hours, so this one was given up."
        return EffectError(FailureKind.PERMANENT, "destination_unavailable", message)

    def _lease(self) -> None:
        token, leases, attempts = uuid4(), [], self._batch.attempts
        effects = _CHOSEN.objects(ids=self._chosen.keys())
        held = held_children(effect.job for effect in effects if effect.job)
        for effect in sorted(effects, key=lambda each: (priority_of(each), each.due_at)):
            slot, error = self._chosen[effect.id]
            lease_lapsed = error is not None and error.code == "worker_lost"
            # It was chosen without a lock, so another process may have been first.
            if effect.due_at > self._now or lease_lapsed != bool(effect.claim):
                continue
            if is_paused(effect):
                continue
            is_disabled = effect.job_id and effect.job.epoch != vars(effect)["current_epoch"]
            if (is_disabled or effect.job_id in held) and not (
                effect.outlives_step or effect.claim
            ):
                continue
            effect.claim, effect.attempt = token, effect.attempt + (error is None)
            if effect.deferred_at and self._now - effect.deferred_at > _LONG_DEFERRED:
                # The time for which a call is tried begins anew after a pause.
                resumed_at = self._last_resumed(effect.job and effect.job.workflow_id)
                effect.deferred_at = max(effect.deferred_at, resumed_at)
            attempts.append(Attempt(effect, error=error, slot=slot))
            leases.append(
                {
                    "id": effect.id,
                    "claim": token,
                    "attempt": effect.attempt,
                    "due_at": self._now + LEASE,
                }
            )
        if leases:
            update_rows(Effect, leases)
