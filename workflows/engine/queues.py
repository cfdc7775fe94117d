"""The engine's Celery tasks. Each only says "there is work"; the database says what."""

from celery import shared_task

from workflows.engine.effects.dispatcher import Dispatcher
from workflows.engine.follow_ups import run_follow_ups
from workflows.engine.lifecycle.bulk_actions import advance_bulk_actions
from workflows.engine.lifecycle.cancel import cancel_due
from workflows.engine.lifecycle.clean_ups import start_clean_ups
from workflows.engine.lifecycle.disable import fail_disabled_batch
from workflows.engine.lifecycle.holds import register_held_queue, release_held
from workflows.engine.turns import advance_woken_jobs, take_turns
from workflows.models import BulkAction, CancelRequest, CleanUp, FollowUp, Job, Resumption, Workflow
from workflows.queue.sweep import sweep_unless_just_done
from workflows.queue.wakeups import (
    BULK_ACTIONS,
    CANCELLATIONS,
    CLEAN_UPS,
    DISABLED,
    FOLLOW_UPS,
    RESUMPTIONS,
    TURNS,
)
from workflows.queue.work_queue import WorkQueue, register_queue

register_queue(WorkQueue(TURNS, Job.objects.all(), take_turns))
register_queue(WorkQueue(CANCELLATIONS, CancelRequest.objects.all(), cancel_due))
register_queue(WorkQueue(DISABLED, Workflow.objects.all(), fail_disabled_batch))
register_queue(WorkQueue(CLEAN_UPS, CleanUp.objects.all(), start_clean_ups))
register_queue(WorkQueue(FOLLOW_UPS, FollowUp.objects.all(), run_follow_ups))
register_queue(WorkQueue(RESUMPTIONS, Resumption.objects.all(), release_held))
register_queue(WorkQueue(BULK_ACTIONS, BulkAction.objects.all(), advance_bulk_actions))
register_held_queue(TURNS, Job, "workflow_id")
register_held_queue(CLEAN_UPS, CleanUp, "job__workflow_id")
_dispatcher = Dispatcher(advance_woken_jobs)
register_queue(_dispatcher, _dispatcher.drain)


@shared_task(name="ezflow.sweep", ignore_result=True)
def sweep() -> None:
    sweep_unless_just_done()
