"""The engine's facade. Other code imports only this and `workflows.engine.effects`."""

from workflows.engine.ancestors import Hold, held_children
from workflows.engine.batch_bytes import fetch_deferring_large, first_that_fit, stored_size
from workflows.engine.follow_ups import add_follow_up, follow_up_handlers
from workflows.engine.interpreter.move.approvals import ChangedCall
from workflows.engine.interpreter.records import Writes
from workflows.engine.interpreter.state import Index
from workflows.engine.job_data import requesters_of, start_variables
from workflows.engine.lifecycle.bulk_actions import (
    advance_bulk_actions,
    start_bulk_action,
    stop_bulk_action,
)
from workflows.engine.lifecycle.cancel import cancel_job, request_cancel
from workflows.engine.lifecycle.children import (
    PARENT,
    WAKE_PARENT,
    ask_children,
    wake_parents_later,
)
from workflows.engine.lifecycle.clean_up_guards import refuse_if_clean_ups_need
from workflows.engine.lifecycle.delete import (
    before_deletion,
    delete_job,
    delete_locked_jobs,
    erase_job,
)
from workflows.engine.lifecycle.finish import (
    drop_effects,
    fail_disabled,
    fail_job,
    finish_jobs,
    withdraw_steps,
)
from workflows.engine.lifecycle.holds import (
    hold_paused,
    hold_while_paused,
    register_held_queue,
    request_release,
)
from workflows.engine.lifecycle.items import can_retry_item, retry_item
from workflows.engine.lifecycle.lookup import get_job, get_workflow, job_not_found, job_of_session
from workflows.engine.lifecycle.new_jobs import refuse_unless_enabled
from workflows.engine.lifecycle.origins import filter_by_origin
from workflows.engine.lifecycle.output import store_outputs_of_stopped
from workflows.engine.lifecycle.resolve import resolve_step, why_unresolvable
from workflows.engine.lifecycle.retry import retry_job, why_not_retriable
from workflows.engine.lifecycle.start import (
    Start,
    StartGroup,
    naming_position,
    refuse_if_too_many,
    start_job,
    start_jobs,
)
from workflows.engine.lifecycle.upgrade.pages import movable_jobs, upgrade_jobs
from workflows.engine.lifecycle.upgrade.results import Group, Refused, Upgrade, UpgradePage
from workflows.engine.notifications import has_subscribers, notify_subscribers
from workflows.engine.transaction import JobTransaction, lock_jobs
from workflows.engine.turns import advance_now, advance_woken_jobs, settle_and_advance, try_turn
from workflows.engine.wait_protocol import register_wait_store, wait_store

__all__ = [
    "PARENT",
    "WAKE_PARENT",
    "ChangedCall",
    "Group",
    "Hold",
    "Index",
    "JobTransaction",
    "Refused",
    "Start",
    "StartGroup",
    "Upgrade",
    "UpgradePage",
    "Writes",
    "add_follow_up",
    "advance_bulk_actions",
    "advance_now",
    "advance_woken_jobs",
    "ask_children",
    "before_deletion",
    "can_retry_item",
    "cancel_job",
    "delete_job",
    "delete_locked_jobs",
    "drop_effects",
    "erase_job",
    "fail_disabled",
    "fail_job",
    "fetch_deferring_large",
    "filter_by_origin",
    "finish_jobs",
    "first_that_fit",
    "follow_up_handlers",
    "get_job",
    "get_workflow",
    "has_subscribers",
    "held_children",
    "hold_paused",
    "hold_while_paused",
    "job_not_found",
    "job_of_session",
    "lock_jobs",
    "movable_jobs",
    "naming_position",
    "notify_subscribers",
    "refuse_if_clean_ups_need",
    "refuse_if_too_many",
    "refuse_unless_enabled",
    "register_held_queue",
    "register_wait_store",
    "request_cancel",
    "request_release",
    "requesters_of",
    "resolve_step",
    "retry_item",
    "retry_job",
    "settle_and_advance",
    "start_bulk_action",
    "start_job",
    "start_jobs",
    "start_variables",
    "stop_bulk_action",
    "store_outputs_of_stopped",
    "stored_size",
    "try_turn",
    "upgrade_jobs",
    "wait_store",
    "wake_parents_later",
    "why_not_retriable",
    "why_unresolvable",
    "withdraw_steps",
]
