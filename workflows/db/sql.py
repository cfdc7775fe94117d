"""Running SQL of our own with less overhead than Django's cursor has."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar
from uuid import UUID
from weakref import WeakKeyDictionary

import psycopg
from django.db import DEFAULT_DB_ALIAS, InterfaceError, OperationalError, connections, models
from django.db.backends.base.base import BaseDatabaseWrapper

from workflows.definition.values import to_json

# The database is away, or has refused one statement for a limit or a timeout.
OUTAGES = (InterfaceError, OperationalError)

_ROWS_PER_PLAN = 2000
_rows_since_planned: WeakKeyDictionary[BaseDatabaseWrapper, int] = WeakKeyDictionary()

T = TypeVar("T")
Database: TypeAlias = BaseDatabaseWrapper
# A position in a row, a function, and the column that it is for.
Conversion: TypeAlias = tuple[int, Callable[..., Any], Any]


@dataclass(slots=True)
class Result:
    rows: list[Any]
    count: int


class _Cursor(psycopg.Cursor[Any]):
    """Binds values on the server and reads binary rows. Django's cursor does both in Python."""

    keep_plan = False

    def execute(self, query: Any, params: Any = None, **_: Any) -> Any:
        return super().execute(query, params, prepare=self.keep_plan, binary=True)


def this_database() -> Database:
    """Returns the connection itself. `django.db.connection` looks it up again at each use."""
    return connections[DEFAULT_DB_ALIAS]


def execute(
    database: Database, sql: str, parameters: Sequence[Any], *, keep_plan: bool = False
) -> Result:
    """Runs a statement. `keep_plan` prepares it, if the connection has a `prepare_threshold`.

    Keep a plan only for work on a single row. A batch is worth planning for its own size.
    """
    if database.vendor != "postgresql":
        with database.cursor() as cursor:
            cursor.execute(sql, parameters)
            return Result(cursor.fetchall(), cursor.rowcount)
    database.close_if_health_check_failed()
    if database.connection is None:
        database.ensure_connection()
    with database.wrap_database_errors:
        raw_cursor = _Cursor(database.connection)
    raw_cursor.keep_plan = keep_plan
    wrap = database.make_debug_cursor if database.queries_logged else database.make_cursor
    wrap(raw_cursor).execute(sql, parameters)  # type: ignore[arg-type]
    result = Result(
        [] if raw_cursor.rownumber is None else raw_cursor.fetchall(), raw_cursor.rowcount
    )
    _expire_plans(database, max(result.count, 1))
    return result


def _expire_plans(database: Database, rows: int) -> None:
    """Discards kept plans now and then. PostgreSQL would wait for ANALYZE, however tables grow."""
    if database.connection.prepare_threshold is None:
        return
    _rows_since_planned[database] = _rows_since_planned.get(database, 0) + rows
    if _rows_since_planned[database] > _ROWS_PER_PLAN:
        del _rows_since_planned[database]
        with database.cursor() as cursor:
            cursor.execute("DISCARD PLANS")


def reconnecting(work: Callable[[], T]) -> T:
    """Runs `work` without Django's health check, and again if the connection was dead."""
    database = this_database()
    if database.connection is not None and not database.in_atomic_block:
        database.health_check_done = True
        try:
            return work()
        except OUTAGES:
            if database.connection is not None and database.is_usable():
                raise
            database.close()
    return work()


def id_list(ids: Collection[UUID | int | str], database: Database) -> str:
    """Packs ids into one parameter, so that the SQL doesn't depend on their number."""
    items = ",".join([f'"{id.hex}"' if isinstance(id, UUID) else to_json(id) for id in ids])
    return f"{{{items}}}" if database.vendor == "postgresql" else f"[{items}]"


@lru_cache(maxsize=256)
def for_one_id(sql: str) -> str:
    """Rewrites `= ANY` for one id. PostgreSQL expects ten, and would never reuse the plan."""
    return re.sub(r"= ANY(\(%s::[\w()]+\[\]\))", r"= \1[1]", sql)


def conversions(columns: Sequence[Any]) -> list[Conversion]:
    """Lists the converters from the values that `execute` returns to the models' own."""
    database = this_database()
    return [
        (position, convert, column)
        for position, column in enumerate(columns)
        # The driver has parsed it.
        if not (database.vendor == "postgresql" and isinstance(column.field, models.JSONField))
        for convert in database.ops.get_db_converters(column) + column.get_db_converters(database)
    ]


def converted(rows: list[Any], conversions: Sequence[Conversion]) -> list[Any]:
    if rows and conversions:
        database, rows = this_database(), [list(row) for row in rows]
        for position, convert, column in conversions:
            for row in rows:
                row[position] = convert(row[position], column, database)
    return rows
