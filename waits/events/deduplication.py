"""Recognising an event that has been stored before."""

from collections.abc import Sequence
from uuid import UUID

from waits.events.new_event import NewEvent
from waits.events.topics import digest
from waits.models import Event
from workflows.db.statements import InIds, Statement
from workflows.errors import UnreadableError
from workflows.ids import new_id

_STORED = Statement(Event.objects.filter(InIds("key", "keys")).values_list("key"))


def without_repeats(
    events: Sequence[NewEvent], scope: tuple[int, str, str]
) -> dict[UUID, tuple[int, NewEvent]]:
    """Drop the repeats, and return the other events by key, each with its position.

    `scope` is the workspace's id, the mode and the source.
    """
    fresh: dict[UUID, tuple[int, NewEvent]] = {}
    for position, event in enumerate(events):
        fresh.setdefault(_key(event, scope), (position, event))
    # Version 0.1.0 made every key from the id alone.
    old_keys = {key: digest(*scope, event.id) for key, (_, event) in fresh.items() if event.id}
    if not old_keys:
        return fresh
    keys = {*old_keys, *old_keys.values()}
    stored = {key for (key,) in _STORED.values(keys=keys)}
    if not stored:
        return fresh
    old_rows = Event.objects.select_related("job").in_bulk(
        [old for key, old in old_keys.items() if old in stored and key not in stored],
        field_name="key",
    )
    for key, old in old_keys.items():
        if key in stored or (old in old_rows and _is_same(fresh[key][1], old_rows[old])):
            del fresh[key]
    return fresh


def _key(event: NewEvent, scope: tuple[int, str, str]) -> UUID:
    if not event.id:
        return new_id()
    if event.unique_id:
        return digest(*scope, event.id)
    address = (
        *(event.correlation_id, event.wait_id and event.wait_id.hex),
        *(event.session, event.workflow, event.node, (event.communication_type or "").lower()),
    )
    return digest(*scope, event.id, event.event, address, event.action)


def _is_same(event: NewEvent, row: Event) -> bool:
    """Compare with a row of 0.1.0. It has no `node`, which a sender may have had to add since."""
    # An erased event leaves only its key.
    if row.sealed_body is None:
        return True
    if event.session:
        job = row.job if row.topic == row.job_id else None
        same_address = (
            job is not None
            and job.session == event.session
            and (event.workflow is None or event.workflow == job.workflow.slug)
        )
    elif event.correlation_id:
        same_address = row.correlation_id == event.correlation_id
    else:
        same_address = row.topic == event.wait_id
    channel = (event.communication_type or row.communication_type).lower()
    if not same_address or (row.name, row.communication_type) != (event.event or "", channel):
        return False
    try:
        return bool(row.content["action"] == event.action)
    except UnreadableError:
        return True
