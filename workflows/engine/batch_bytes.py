"""Bounds a batch by the bytes of run data that it holds, as well as by its rows.

A batch fetches small values together and large ones only when it needs them. It stops once it
holds `MAX_BATCH_BYTES`, and the rows that it did not reach stay due.
"""

import ctypes
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar
from uuid import UUID

from django.db import models
from django.db.models import Func, OuterRef, QuerySet, Subquery

from workflows.db.statements import InIds, Statement

# On its way to the database a value is copied about ten times, and a worker runs two batches.
MAX_BATCH_BYTES = 4 * 1024 * 1024
# A full batch of values of this size is about `MAX_BATCH_BYTES`.
SMALL_VALUE_BYTES = 16 * 1024

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None

M = TypeVar("M", bound=models.Model)
T = TypeVar("T")
KnownValues: TypeAlias = Mapping[UUID, bytes | None] | None


class ByteBudget:
    """Counts the bytes that one batch holds."""

    def __init__(self) -> None:
        self._left = MAX_BATCH_BYTES

    def spend(self, size: int) -> None:
        if 0 < self._left <= size:
            _return_free_memory()
        self._left -= size

    def has_room(self) -> bool:
        return self._left > 0


def _return_free_memory() -> None:
    """Returns what earlier batches freed to the system. glibc would keep it for each thread."""
    if _malloc_trim:
        _malloc_trim(0)


def first_that_fit(rows: Iterable[T], size_of: Callable[[T], int]) -> list[T]:
    """Takes rows until they fill a batch. The first is taken whatever its size."""
    budget, taken = ByteBudget(), []
    for row in rows:
        taken.append(row)
        budget.spend(size_of(row))
        if not budget.has_room():
            break
    return taken


def stored_size(column: str) -> Func:
    """Selects the size of a sealed value, or 0 for null. The database does not read the value."""
    template = "coalesce(length(%(expressions)s), 0)"
    return Func(column, template=template, output_field=models.IntegerField())


def if_small(column: str, max_bytes: int = SMALL_VALUE_BYTES) -> Func:
    """Selects a sealed value if it is small, and otherwise null."""
    template = f"CASE WHEN length(%(expressions)s) <= {max_bytes} THEN %(expressions)s END"
    return Func(column, template=template, output_field=models.BinaryField())


def fetch_deferring_large(rows: QuerySet[M], column: str) -> list[M]:
    """Fetches rows. Where `column` is large, Django fetches it when it is first used."""
    fetched: list[Any] = list(rows.defer(column).annotate(small_value=if_small(column)))
    for row in fetched:
        if row.small_value is not None:
            setattr(row, column, row.small_value)
    return fetched


class BatchColumn:
    """A sealed column of a batch of Jobs. Small values are fetched together when one is wanted.

    `known` are values that the caller has read already.
    """

    def __init__(
        self, queries: "ColumnQueries", job_ids: Collection[UUID], known: KnownValues = None
    ) -> None:
        self._queries, self._known = queries, known or {}
        self._job_ids = [id for id in job_ids if not self._known.get(id)]
        self._small: dict[UUID, bytes | None] | None = None

    def get(self, job_id: UUID) -> bytes | None:
        """Returns the Job's sealed value, or None if it has no row."""
        if sealed := self._known.get(job_id):
            return sealed
        if len(self._job_ids) > 1:
            if self._small is None:
                self._small = dict(self._queries.small.values(jobs=self._job_ids))
            if sealed := self._small.get(job_id):
                return sealed
        return next((sealed for (sealed,) in self._queries.whole.values(jobs=[job_id])), None)


class ColumnQueries:
    """The queries of a `BatchColumn`, for a model that has one row for each Job."""

    def __init__(self, model: type[models.Model], column: str) -> None:
        rows = model._default_manager.filter(InIds("job_id", "jobs"))
        self.small = Statement(rows.values_list("job_id", if_small(column)))
        self.whole = Statement(rows.values_list(column))
        self._of_outer_job = model._default_manager.filter(job_id=OuterRef("id"))
        self._column = column

    def subquery(self, max_bytes: int = SMALL_VALUE_BYTES) -> Subquery:
        """Selects, in a query of Jobs, each one's value if it is small."""
        return Subquery(self._of_outer_job.values_list(if_small(self._column, max_bytes)))
