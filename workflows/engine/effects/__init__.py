"""Effects: work that touches the outside. These names are what a kind of effect is built from."""

from workflows.engine.effects.attempts import wait_for_unchecked_calls
from workflows.engine.effects.call_start import before_call, has_connected
from workflows.engine.effects.kinds import (
    WORKER_BUSY,
    EffectError,
    EffectKind,
    FailureKind,
    Pushback,
    effect_kinds,
    preparing,
    register_effect,
)
from workflows.engine.effects.paces import report_throttling
from workflows.engine.effects.priority import place_in_line
from workflows.engine.effects.python_steps import as_data, execute_step
from workflows.engine.effects.steps.discovery import module_exists
from workflows.engine.effects.steps.pool import fork_step_server
from workflows.engine.effects.thread_pool import ThreadPool
from workflows.engine.effects.unknown_outcomes import (
    IN_DOUBT,
    OUTCOME_UNKNOWN,
    child_failed_in_doubt,
    doubts_before_retry,
    earlier_attempt_in_doubt,
)
from workflows.engine.effects.waiting import Waiting, find_outages, waiting_for
from workflows.models.destinations import MAIL_SERVER, Destination

__all__ = [
    "IN_DOUBT",
    "MAIL_SERVER",
    "OUTCOME_UNKNOWN",
    "WORKER_BUSY",
    "Destination",
    "EffectError",
    "EffectKind",
    "FailureKind",
    "Pushback",
    "ThreadPool",
    "Waiting",
    "as_data",
    "before_call",
    "child_failed_in_doubt",
    "doubts_before_retry",
    "earlier_attempt_in_doubt",
    "effect_kinds",
    "execute_step",
    "find_outages",
    "fork_step_server",
    "has_connected",
    "module_exists",
    "place_in_line",
    "preparing",
    "register_effect",
    "report_throttling",
    "wait_for_unchecked_calls",
    "waiting_for",
]
