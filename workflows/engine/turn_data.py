"""Reads in one query what nearly every turn needs.

It is not part of the query that locks the Jobs, which would show other tables as they stood before
the lock was granted.
"""

from collections.abc import Collection
from typing import NamedTuple
from uuid import UUID

from django.db.models import OuterRef, Subquery

from workflows.db.statements import InIds, Statement
from workflows.engine.batch_bytes import KnownValues
from workflows.engine.job_data import STARTS
from workflows.engine.snapshots import STATES
from workflows.models import CancelRequest, Job

# Not every turn reads its input, so a larger one waits until a template asks.
_MAX_INPUT_BYTES = 4096

_OF_JOBS = Statement(
    Job.objects.filter(InIds("id", "ids")).values_list(
        "id",
        # For EXISTS, PostgreSQL may read every request.
        Subquery(CancelRequest.objects.filter(job_id=OuterRef("id")).values("job_id")[:1]),
        STATES.subquery(),
        STARTS.subquery(_MAX_INPUT_BYTES),
    )
)


class TurnData(NamedTuple):
    has_cancel_requests: bool
    snapshots: KnownValues
    inputs: KnownValues


def read_turn_data(job_ids: Collection[UUID]) -> TurnData:
    rows = _OF_JOBS.values(ids=job_ids)
    return TurnData(
        any(requested for _, requested, _, _ in rows),
        {id: snapshot for id, _, snapshot, _ in rows},
        {id: input for id, _, _, input in rows},
    )
