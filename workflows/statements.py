"""Queries that are built once and run often. The ORM takes longer to build one than to run it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Generic, TypeAlias, TypeVar
from uuid import UUID

import psycopg
from django.db import DEFAULT_DB_ALIAS, InterfaceError, OperationalError, connections, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import F, QuerySet
from django.db.models.query import get_related_populators
from django.db.models.sql import DeleteQuery, Query, UpdateQuery

M = TypeVar("M", bound=models.Model)
_Database: TypeAlias = BaseDatabaseWrapper
# A position in a row, a function, and the column that it is for.
Conversion: TypeAlias = tuple[int, Callable[..., Any], Any]


class Given(models.Expression):
    """In a `Statement`, a value that each run passes by this name."""

    def __init__(self, name: str) -> None:
        super().__init__(output_field=models.Field())
        self.name = name

    def as_sql(self, compiler: Any, connection: _Database) -> tuple[str, Any]:
        return "%s", [self]

    def parameter(self, value: Any, database: _Database) -> Any:
        if database.vendor == "postgresql":
            return value
        if isinstance(value, datetime):
            return database.ops.adapt_datetimefield_value(value)
        return value.hex if isinstance(value, UUID) else value


class _GivenIds(Given):
    def parameter(self, value: Collection[UUID | int], database: _Database) -> str:
        return id_list(value, database)


class Among(models.Func):
    """In a `Statement`, the condition that `field` is one of the ids passed as `name`."""

    output_field = models.BooleanField()

    def __init__(self, field: str, name: str) -> None:
        super().__init__(F(field), _GivenIds(name))

    def as_sql(self, compiler: Any, connection: _Database, *_: Any, **__: Any) -> Any:
        column, ids = self.get_source_expressions()
        sql, _ = compiler.compile(column)
        if connection.vendor != "postgresql":
            return f"{sql} IN (SELECT value FROM json_each(%s))", [ids]
        return f"{sql} = ANY(%s::{column.output_field.cast_db_type(connection)}[])", [ids]


def id_list(ids: Collection[UUID | int], database: _Database) -> str:
    """As one parameter, so that the statement's text doesn't depend on their number."""
    items = ",".join([f'"{id.hex}"' if isinstance(id, UUID) else f"{id:d}" for id in ids])
    return f"{{{items}}}" if database.vendor == "postgresql" else f"[{items}]"


@dataclass(frozen=True)
class _Compiled:
    compiler: Any
    sql: str
    parameters: Sequence[Any]
    conversions: list[Conversion]


@dataclass(eq=False)
class Statement(Generic[M]):
    """A queryset in which `Given` and `Among` stand for what changes from run to run."""

    queryset: QuerySet[M, Any]
    limit: int | None = None
    # Only where no plan could be bad: one that is kept is not revised as its tables grow.
    keep_plan: bool = False

    def __post_init__(self) -> None:
        self._compiled: dict[tuple[str, ...], _Compiled] = {}

    def narrowed(self, **conditions: object) -> "Statement[M]":
        return replace(self, queryset=self.queryset.filter(**conditions))

    def values(self, **given: Any) -> list[Any]:
        """The rows of a `values_list` queryset."""
        return self._select(given)[1]

    def objects(self, **given: Any) -> list[M]:
        compiler, rows = self._select(given)
        if not rows:
            return []
        own = compiler.klass_info["select_fields"]
        columns = slice(own[0], own[-1] + 1)
        names = [column.target.attname for column, *_ in compiler.select[columns]]
        from_db = self.queryset.model.from_db
        found = [from_db(DEFAULT_DB_ALIAS, names, row[columns]) for row in rows]
        for name, position in compiler.annotation_col_map.items():
            for each, row in zip(found, rows, strict=True):
                setattr(each, name, row[position])
        for relation in get_related_populators(
            compiler.klass_info, compiler.select, DEFAULT_DB_ALIAS
        ):  # type: ignore[call-arg]
            for each, row in zip(found, rows, strict=True):
                relation.populate(row, each)
        return found

    def opening(self, **given: Any) -> list[M]:
        """`objects` as a request's first query, where it stands in for Django's health check."""
        database = connections[DEFAULT_DB_ALIAS]
        if database.connection is not None and not database.in_atomic_block:
            database.health_check_done = True
            try:
                return self.objects(**given)
            except (InterfaceError, OperationalError):
                if database.is_usable():
                    raise
                database.close()
        return self.objects(**given)

    def update(self, values: dict[str, Any], **given: Any) -> int:
        def query() -> Query:
            update: Any = self.queryset.query.chain(UpdateQuery)
            update.add_update_values({name: Given(f"set {name}") for name in values})
            return update  # type: ignore[no-any-return]

        given.update((f"set {name}", value) for name, value in values.items())
        return self._run(("update", *values), query, given)[1].count

    def delete(self, **given: Any) -> None:
        """For rows that no other refers to."""
        self._run(("delete",), lambda: self.queryset.query.chain(DeleteQuery), given)

    def _select(self, given: dict[str, Any]) -> tuple[Any, list[Any]]:
        compiled, result = self._run(("select",), lambda: self.queryset[: self.limit].query, given)
        return compiled.compiler, converted(result.rows, compiled.conversions)

    def _run(
        self, kind: tuple[str, ...], query: Callable[[], Query], given: dict[str, Any]
    ) -> tuple[_Compiled, "Result"]:
        database = connections[DEFAULT_DB_ALIAS]
        if kind not in self._compiled:
            self._compiled[kind] = _compile(query(), database)
        compiled = self._compiled[kind]
        parameters = [
            each.parameter(given[each.name], database) if isinstance(each, Given) else each
            for each in compiled.parameters
        ]
        return compiled, execute(database, compiled.sql, parameters, keep_plan=self.keep_plan)


def _compile(query: Query, database: _Database) -> _Compiled:
    compiler = query.get_compiler(connection=database)
    sql, parameters = compiler.as_sql()
    columns = [column for column, *_ in compiler.select or ()]
    return _Compiled(compiler, sql, parameters, conversions(columns))


def conversions(columns: Sequence[Any]) -> list[Conversion]:
    """What turns the values that `execute` returns into the models' own."""
    database = connections[DEFAULT_DB_ALIAS]
    return [
        (position, convert, column)
        for position, column in enumerate(columns)
        # The driver has parsed it.
        if not (database.vendor == "postgresql" and isinstance(column.field, models.JSONField))
        for convert in database.ops.get_db_converters(column) + column.get_db_converters(database)
    ]


def converted(rows: list[Any], conversions: Sequence[Conversion]) -> list[Any]:
    if rows and conversions:
        database, rows = connections[DEFAULT_DB_ALIAS], [list(row) for row in rows]
        for position, convert, column in conversions:
            for row in rows:
                row[position] = convert(row[position], column, database)
    return rows


@dataclass(slots=True)
class Result:
    rows: list[Any]
    count: int


class _Cursor(psycopg.Cursor[Any]):
    """Django's splices values into the text and parses times in Python. This one does neither."""

    keep_plan = False

    def execute(self, query: Any, params: Any = None, **_: Any) -> Any:
        return super().execute(query, params, prepare=self.keep_plan, binary=True)


def execute(
    database: _Database, sql: str, parameters: Sequence[Any], *, keep_plan: bool = False
) -> Result:
    """A plan is kept only if the connection's `prepare_threshold` option allows any."""
    if database.vendor != "postgresql":
        with database.cursor() as cursor:
            cursor.execute(sql, parameters)
            return Result(cursor.fetchall(), cursor.rowcount)
    database.close_if_health_check_failed()
    if database.connection is None:
        database.ensure_connection()
    with database.wrap_database_errors:
        own = _Cursor(database.connection)
    own.keep_plan = keep_plan
    wrap = database.make_debug_cursor if database.queries_logged else database.make_cursor
    wrap(own).execute(sql, parameters)  # type: ignore[arg-type]
    return Result([] if own.rownumber is None else own.fetchall(), own.rowcount)
