"""Finding the triggers that an event fires."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from django.db.models import Exists, OuterRef

from waits.models import Event
from workflows.catalog.schedules import FIRINGS, new_firing
from workflows.db.bulk import insert_rows
from workflows.models.triggers import WorkflowTrigger
from workflows.queue.wakeups import notify

# Selected with each due event as `has_trigger`, so that other events pay no query for triggers.
HAS_TRIGGER = Exists(
    WorkflowTrigger.objects.filter(
        workspace_id=OuterRef("workspace_id"), event=OuterRef("name"), cron=""
    )
)


def fire_triggers(events: Sequence[Event], now: datetime) -> None:
    """Store a firing for each trigger of these events, in the commit that ends their dispatch."""
    # One that names a Job's session, wait or message is for that Job alone.
    events = [event for event in events if event.has_trigger and event.job_id is None]
    if not events:
        return
    triggers = defaultdict(list)
    for trigger in WorkflowTrigger.objects.filter(
        workspace_id__in={event.workspace_id for event in events},
        event__in={event.name for event in events},
    ):
        triggers[trigger.workspace_id, trigger.event].append(trigger)
    if firings := [
        new_firing(trigger, event.received_at, mode=event.mode, event_id=event.id, due_at=now)
        for event in events
        for trigger in triggers[event.workspace_id, event.name]
        if event.received_at >= trigger.since
    ]:
        insert_rows(firings)
        notify(FIRINGS)
