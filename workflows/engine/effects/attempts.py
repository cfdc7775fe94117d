"""Holds effects under a lease, and performs them outside any transaction.

An effect runs at least once, always under the same idempotency key.
"""

import time
from collections.abc import Collection

from django.db import transaction
from django.db.models import F

from workflows.db import clock
from workflows.db.sql import OUTAGES
from workflows.definition.error_messages import quoted
from workflows.engine.ancestors import held_children
from workflows.engine.effects.call_start import has_connected, on_call
from workflows.engine.effects.claims import LEASE, WITH_PAUSES, Attempt, claim_batch, is_paused
from workflows.engine.effects.kinds import (
    NOT_STARTED,
    EffectError,
    FailureKind,
    database_unavailable,
    preparing,
    registered_effects,
)
from workflows.engine.effects.priority import current_priority, priority_of
from workflows.engine.effects.thread_quotas import ThreadQuotas
from workflows.errors import EzFlowError, MissingCodeError, UnreadableError
from workflows.models import Effect
from workflows.queue.error_handling import report_error

# A call that leaves longer than this after its claim first checks that it is still wanted.
_SECONDS_UNCHECKED = 0.5


def claim(limit: int, quotas: ThreadQuotas | None = None) -> list[Attempt]:
    """Claims due effects. One that comes with its error, as after a lapsed lease, must not run."""
    return claim_batch(limit, quotas).attempts


def wait_for_unchecked_calls() -> None:
    """Waits until each effect that is claimed now has begun its call, or will check first."""
    if Effect.objects.filter(due_at__gt=clock.now(), claim__isnull=False).exists():
        time.sleep(_SECONDS_UNCHECKED)


def renew(effects: Collection[Effect]) -> None:
    ours = Effect.objects.filter(
        id__in=[effect.id for effect in effects], claim__in={effect.claim for effect in effects}
    )
    with transaction.atomic():
        # Waiting for a row here, without its Job's lock, could deadlock.
        ids = list(ours.select_for_update(skip_locked=True).values_list("id", flat=True))
        Effect.objects.filter(id__in=ids).update(due_at=clock.now() + LEASE)


def perform(attempt: Attempt, *, in_worker: bool = False) -> Attempt:
    """Makes an attempt's call, and keeps its result or its error. Only a worker waits for slots."""
    effect, slot = attempt.effect, attempt.slot if in_worker else None
    if attempt.error:
        return attempt

    def check_if_late() -> None:
        if in_worker and time.monotonic() - attempt.claimed_at > _SECONDS_UNCHECKED:
            _stop_unless_wanted(attempt)

    def before_call() -> None:
        if slot:
            slot.wait_to_call(last_check=check_if_late)
        else:
            check_if_late()
        _stop_if_window_is_closed(attempt)
        attempt.called = True

    kind = None
    has_connected.set(False)
    reset, priority = on_call.set(before_call), current_priority.set(priority_of(effect))
    try:
        if (kind := registered_effects.get(effect.kind)) is None:
            message = f"There is no kind of effect {quoted(effect.kind)}. Register it again."
            raise MissingCodeError("effect_kind_not_found", message)
        _stop_if_window_is_closed(attempt)
        if slot:
            slot.wait_to_begin()
        if not kind.announces_calls:
            check_if_late()
            _stop_if_window_is_closed(attempt)
        attempt.result = kind.perform_in_worker(effect) if in_worker else kind.perform(effect)
        attempt.size = len(repr(attempt.result))
    except EffectError as error:
        # Its frames would keep the request and the answer in memory until the next collection.
        attempt.error = error.with_traceback(None)
    except MissingCodeError as error:
        attempt.missing = report_error(f"The effect {effect.kind}", error, effect.job_id)
    except UnreadableError as error:
        report_error(f"The effect {effect.kind}", error, effect.job_id)
        attempt.postponed = True
    except EzFlowError as error:
        attempt.error = EffectError(FailureKind.PERMANENT, error.code, error.message)
    except Exception as error:
        failure = report_error(f"The effect {effect.kind}", error, effect.job_id)
        # A call that can't be repeated stays in doubt, whatever its kind says.
        announces_calls = kind is not None and kind.announces_calls
        may_have_acted = attempt.called or has_connected.get() or not announces_calls
        if isinstance(error, OUTAGES) and effect.repeatable and not may_have_acted:
            attempt.error = database_unavailable()
        else:
            attempt.error = EffectError(FailureKind.CUT_OFF, failure.code, failure.message)
    finally:
        on_call.reset(reset)
        current_priority.reset(priority)
    return attempt


def _stop_if_window_is_closed(attempt: Attempt) -> None:
    """Raises outside the effect's send window. A call that has begun may finish."""
    if attempt.effect.has_window and not attempt.called:
        attempt.held_until = attempt.effect.window_opens_at(clock.now())
        if attempt.held_until:
            message = "Its send window had closed, so it was not sent."
            raise EffectError(FailureKind.UNSENT, NOT_STARTED, message)


def _stop_unless_wanted(attempt: Attempt) -> None:
    """Raises if the effect was stopped or paused since its claim, or has lost its lease."""
    effect = attempt.effect
    wanted = WITH_PAUSES.filter(id=effect.id, claim=effect.claim, withdrawn=False)
    if not effect.outlives_step:
        wanted = wanted.filter(job__epoch=F("job__workflow__epoch"))
    with preparing():
        # First, so that a cancel which arrives meanwhile is seen by one query or the other.
        is_held = effect.job and not effect.outlives_step and held_children([effect.job])
        current = None if is_held else wanted.only("kind").first()
    # A pause lets what has begun finish, even if that takes a second call.
    attempt.paused = current is not None and is_paused(current) and not attempt.called
    if current is None or attempt.paused:
        message = "It was stopped while it waited for its turn, so the call was not made."
        raise EffectError(FailureKind.UNSENT, NOT_STARTED, message)
