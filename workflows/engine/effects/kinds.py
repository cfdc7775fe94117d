"""What a kind of effect implements, and how it reports a failed attempt."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto

from workflows.db.sql import OUTAGES
from workflows.definition.outcomes import Done, Failed
from workflows.definition.values import Json
from workflows.engine.transaction import JobTransaction, effect_registry
from workflows.models import Effect, Job
from workflows.models.destinations import Destination
from workflows.models.history_kinds import JobHistory
from workflows.registries import Registry

# The codes of calls that EzFlow itself held back. They use no attempt.
DATABASE_UNAVAILABLE = "database_unavailable"
NOT_STARTED = "not_started"
WORKER_BUSY = "worker_busy"


class FailureKind(Enum):
    """What a failed attempt says about trying again."""

    # It surely did not act: no connection, or 429.
    UNSENT = auto()
    # The other side reported an error that may pass, such as a 503.
    TRANSIENT = auto()
    # It was cut off, here or at a gateway, so nobody knows whether it acted.
    CUT_OFF = auto()
    PERMANENT = auto()


class Pushback(Enum):
    """What a failed attempt says about its whole destination, which is then slowed."""

    # A 429, or an SMTP 4xx about the rate.
    THROTTLED = auto()
    # No connection, or an answer that it serves nobody just now.
    DOWN = auto()


class EffectError(Exception):
    def __init__(
        self,
        failure_kind: FailureKind,
        code: str,
        message: str,
        retry_after: float = 0,
        *,
        pushback: Pushback | None = None,
    ) -> None:
        super().__init__(code)
        self.failure_kind, self.code, self.message = failure_kind, code, message
        self.retry_after, self.pushback = retry_after, pushback
        # More keys for the step's `error`, if this attempt is the last.
        self.details: dict[str, Json] = {}


@contextmanager
def preparing() -> Iterator[None]:
    """Wraps the queries that come before a call, so that their failure leaves no doubt."""
    try:
        yield
    except OUTAGES:
        raise database_unavailable() from None


def database_unavailable() -> EffectError:
    message = "The database could not be reached, so the call was not made."
    return EffectError(FailureKind.UNSENT, DATABASE_UNAVAILABLE, message)


class EffectKind:
    """A kind of effect, by default a step's own call. Hooks run under the Job's lock: no I/O."""

    # Set it if `before_call` precedes all that `perform` does outside, as it does in `calls.call`.
    # A database error before that is then known to have done no harm, and uses no attempt.
    announces_calls = False
    # Set it if one effect serves Jobs of several workflows. Only a pause of everything holds it
    # back, so `perform` must itself leave out the Jobs that are paused.
    spans_workflows = False

    def perform(self, effect: Effect) -> Json:
        """Makes the call. Raise `EffectError` on failure; any other `EzFlowError` is permanent."""
        raise NotImplementedError

    def perform_in_worker(self, effect: Effect) -> Json:
        """Makes the call for a worker's dispatcher. `run_due_work` and tests call `perform`."""
        return self.perform(effect)

    def destination(self, job: Job, request: Json) -> Destination | None:
        """Names where the call goes. By default that is the request's `connection`, if any."""
        name = request.get("connection") if isinstance(request, dict) else None
        return Destination.connection(job, name) if name and isinstance(name, str) else None

    def only_reads(self, effect: Effect) -> bool:
        """Says whether the call changes nothing, so that a lost attempt leaves no doubt."""
        return False

    def succeeded(self, tx: JobTransaction, effect: Effect, result: Json) -> None:
        tx.settle(effect.job, effect, Done(result))

    def will_retry(self, tx: JobTransaction, effect: Effect, error: Failed) -> None:
        tx.add_history(
            effect.job, JobHistory.ATTEMPT_FAILED, effect, attempt=effect.attempt, **vars(error)
        )

    def failed(self, tx: JobTransaction, effect: Effect, error: Failed) -> None:
        """Handles the last attempt's failure."""
        tx.settle(effect.job, effect, error)


registered_effects: Registry[EffectKind] = effect_registry
register_effect = registered_effects.register


def effect_kinds() -> list[str]:
    return sorted(registered_effects)
