"""The engine's Celery tasks. Each only says "there is work"; the database says what."""

from celery import shared_task

from workflows.engine.cancellations import cancel_due
from workflows.engine.chores import Chore, register_chore
from workflows.engine.clean_ups import start_clean_ups
from workflows.engine.disabling import fail_disabled_batch
from workflows.engine.dispatcher import Dispatcher
from workflows.engine.nudges import CANCELLATIONS, CLEAN_UPS, DISABLED, TURNS
from workflows.engine.sweep import sweep_unless_just_done
from workflows.engine.turns import take_turns
from workflows.models import CancelRequest, CleanUp, Job, Workflow

register_chore(Chore(TURNS, Job.objects.all(), take_turns))
register_chore(Chore(CANCELLATIONS, CancelRequest.objects.all(), cancel_due))
register_chore(Chore(DISABLED, Workflow.objects.all(), fail_disabled_batch))
register_chore(Chore(CLEAN_UPS, CleanUp.objects.all(), start_clean_ups))
_dispatcher = Dispatcher()
register_chore(_dispatcher, _dispatcher.drain)


@shared_task(name="ezflow.sweep", ignore_result=True)
def sweep() -> None:
    sweep_unless_just_done()
