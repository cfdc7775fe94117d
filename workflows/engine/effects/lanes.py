"""Finds due effects without reading those that must wait.

A lane holds the effects of one workflow, mode, kind, priority and destination, so what holds one of
them back holds all. A claim seeks to the head of each lane in an index, and reads on only in those
that may go. Hosts can be countless, so they share a lane until they have a pace.

Each query asks for the index's own order with a LIMIT, and tests what it found afterwards. That
leaves the planner no other sensible plan, with or without statistics.
"""

import logging
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple
from uuid import UUID

from workflows.db.bulk import update_rows
from workflows.db.sql import execute, id_list, this_database
from workflows.engine.effects.kinds import registered_effects
from workflows.models import Effect, Pace, Workflow
from workflows.models.destinations import KEY_LENGTH
from workflows.models.pauses import all_paused_sql, why_all_paused

logger = logging.getLogger(__name__)

_EFFECTS, _PACES = Effect._meta.db_table, Pace._meta.db_table
_LANES = f"""
WITH RECURSIVE lanes(name) AS (
    SELECT (SELECT lane FROM {_EFFECTS} ORDER BY lane LIMIT 1)
    UNION ALL
    SELECT (SELECT lane FROM {_EFFECTS} WHERE lane > name ORDER BY lane LIMIT 1)
    FROM lanes WHERE name IS NOT NULL
)
SELECT
    name,
    (SELECT due_at FROM {_EFFECTS} WHERE lane >= name ORDER BY lane, due_at LIMIT 1),
    (SELECT next_call_at FROM {_PACES} WHERE "key" = substr(name, 1, {KEY_LENGTH}))
FROM lanes WHERE name IS NOT NULL
"""
# Read with the lanes, as rows without a time: the paused workflows, and `_ALL` for everything.
_ALL = "all"
_PAUSES = f"""
UNION ALL SELECT CAST(id AS text), NULL, NULL FROM {Workflow._meta.db_table}
WHERE paused_at IS NOT NULL
UNION ALL SELECT '{_ALL}', NULL, NULL WHERE
"""
_SECONDS_BETWEEN_WARNINGS = 600
# In the share of threads, a notification's subscriber counts as its Job.
_JOB = "coalesce(job_id, step_id)"
_HEAD = f"""
SELECT
    id, job_id, size, coalesce(deferred_at, due_at), claim IS NOT NULL, destination,
    (SELECT true FROM {_PACES} WHERE "key" = destination)
FROM (
    SELECT
        id, {_JOB} AS job_id, lane, due_at, deferred_at, claim, destination,
        length(sealed_request) AS size
    FROM {_EFFECTS} WHERE lane >= %s ORDER BY lane, due_at LIMIT %s
) head
WHERE lane = %s AND due_at <= %s
"""
_MAX_MOVED = 500
# A request may be a megabyte, and has to be read to learn its destination.
_MAX_PLACED = 20

_next_warning_at = 0.0


@dataclass(frozen=True)
class Lane:
    """A lane that holds effects. `Effect.place` says how its name is made."""

    name: str
    due_at: datetime
    # Null unless its destination has a pace.
    next_call_at: datetime | None

    @property
    def ready_at(self) -> datetime:
        return max(self.due_at, self.next_call_at or self.due_at)

    @property
    def destination(self) -> str:
        return self.name[:KEY_LENGTH]

    @property
    def priority(self) -> int:
        return int(self.name.split(":")[1])

    @property
    def mode(self) -> str:
        return self.name.split(":")[2]

    @property
    def owner(self) -> tuple[int, UUID, str]:
        """The workspace's id, the workflow's id and the kind of effect."""
        *_, workspace, workflow, kind = self.name.split(":", 5)
        return int(workspace), UUID(workflow), kind


class Candidate(NamedTuple):
    id: UUID
    job_id: UUID
    size: int
    waiting_since: datetime
    lease_lapsed: bool
    destination: str
    has_pace: bool


def list_lanes() -> list[Lane]:
    """Lists the lanes that hold effects, apart from those that are paused."""
    global _next_warning_at
    rows = execute(this_database(), _LANES + _PAUSES + all_paused_sql(), [], keep_plan=True).rows
    paused = {name for name, due, _ in rows if due is None}
    if _ALL in paused:
        _warn_of_pause()
        return []
    _next_warning_at = 0.0
    workflows = set(map(UUID, paused))
    lanes = (Lane(name, _time(due), slot and _time(slot)) for name, due, slot in rows if due)
    return [lane for lane in lanes if not (workflows and _is_paused(lane, workflows))]


def _is_paused(lane: Lane, paused_workflows: Collection[UUID]) -> bool:
    if not lane.name:
        return False
    _, workflow_id, kind = lane.owner
    return workflow_id in paused_workflows and not spans_workflows(kind)


def spans_workflows(kind: str) -> bool:
    return kind in registered_effects and registered_effects[kind].spans_workflows


def _warn_of_pause() -> None:
    """Logs why everything is paused: at once, and then now and again."""
    global _next_warning_at
    if time.monotonic() >= _next_warning_at and (cause := why_all_paused()):
        _next_warning_at = time.monotonic() + _SECONDS_BETWEEN_WARNINGS
        logger.warning(cause.message, extra={"code": cause.code})


def read_head(
    lane: Lane,
    now: datetime,
    limit: int,
    skipped_jobs: Collection[UUID] = (),
    skipped_effects: Collection[UUID] = (),
) -> list[Candidate]:
    """Lists a lane's first due effects, without locking them or reading their requests."""
    database, sql, skipped = this_database(), _HEAD, []
    is_postgres = database.vendor == "postgresql"
    not_in = "<> ALL(%s::uuid[])" if is_postgres else "NOT IN (SELECT value FROM json_each(%s))"
    for column, ids in ((_JOB, skipped_jobs), ("id", skipped_effects)):
        if ids:
            sql = sql.replace(" ORDER BY", f" AND {column} {not_in} ORDER BY")
            skipped.append(id_list(ids, database))
    until = database.ops.adapt_datetimefield_value(now)
    parameters = [lane.name, *skipped, limit, lane.name, until]
    rows = execute(database, sql, parameters, keep_plan=not skipped).rows
    return [
        Candidate(_id(id), _id(job), size or 0, _time(since), bool(lapsed), key, bool(has_pace))
        for id, job, size, since, lapsed, key, has_pace in rows
    ]


def separate_paced_hosts(lane: Lane, now: datetime) -> None:
    """Moves effects from the head of a shared lane to their host's own, if that has a pace."""
    paced = [each.id for each in read_head(lane, now, _MAX_MOVED) if each.has_pace]
    free = Effect.objects.filter(id__in=paced).select_for_update(skip_locked=True)
    rest = lane.name[KEY_LENGTH:]
    if rows := [
        {"id": id, "lane": key + rest} for id, key in free.values_list("id", "destination")
    ]:
        update_rows(Effect, rows)


def end_rests(destination: str, now: datetime) -> None:
    """Makes the effects due that were resting between probes of a destination that is back."""
    lanes = [lane.name for lane in list_lanes() if lane.destination == destination]
    resting = Effect.objects.filter(
        lane__in=lanes, due_at__gt=now, claim=None, patient=True, refusals__gt=0
    )
    if ids := list(resting.select_for_update(skip_locked=True).values_list("id", flat=True)):
        update_rows(Effect, [{"id": id, "due_at": now} for id in ids])


def place_old_effects() -> int:
    """Gives a lane to some of the effects that 0.1.0 stored, and counts them."""
    first = Effect.objects.order_by("lane", "due_at").values_list("id", "lane")[:_MAX_PLACED]
    old = Effect.objects.filter(id__in=[id for id, lane in first if not lane]).select_related("job")
    rows = []
    for effect in old.select_for_update(of=("self",), skip_locked=True):
        destination = None
        # Whatever is wrong with it is reported when it is performed.
        with suppress(Exception):
            destination = registered_effects[effect.kind].destination(effect.job, effect.request)
        effect.place(effect.job, destination)
        rows.append({"id": effect.id, "lane": effect.lane, "destination": effect.destination})
    if rows:
        update_rows(Effect, rows)
    return len(rows)


def _time(value: Any) -> datetime:
    """Converts a column's value. SQLite gives text, or a time without its zone."""
    moment: datetime = datetime.fromisoformat(value) if isinstance(value, str) else value
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _id(value: UUID | str) -> UUID:
    return value if isinstance(value, UUID) else UUID(value)
