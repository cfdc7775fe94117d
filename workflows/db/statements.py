"""Queries that are built once and run often. The ORM takes longer to build one than to run it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Generic, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, models
from django.db.models import F, QuerySet
from django.db.models.query import get_related_populators
from django.db.models.sql import DeleteQuery, Query, UpdateQuery

from workflows.db.sql import (
    Conversion,
    Database,
    Result,
    conversions,
    converted,
    execute,
    for_one_id,
    id_list,
    this_database,
)

M = TypeVar("M", bound=models.Model)

# Django 6.1 added this argument to `get_related_populators`.
_FETCH_MODE: list[Any] = [models.FETCH_ONE] if hasattr(models, "FETCH_ONE") else []


class Param(models.Expression):
    """In a `Statement`, a value that each run passes by this name."""

    def __init__(self, name: str) -> None:
        super().__init__(output_field=models.Field())
        self.name = name

    def as_sql(self, compiler: Any, connection: Database) -> tuple[str, Any]:
        return "%s", [self]

    def parameter(self, value: Any, database: Database) -> Any:
        if database.vendor == "postgresql":
            return value
        if isinstance(value, datetime):
            return database.ops.adapt_datetimefield_value(value)
        return value.hex if isinstance(value, UUID) else value


class _IdsParam(Param):
    def __init__(self, name: str, *, narrows: bool) -> None:
        super().__init__(name)
        self.narrows = narrows

    def parameter(self, value: Collection[UUID | int], database: Database) -> str:
        return id_list(value, database)


class InIds(models.Func):
    """In a `Statement`, the condition that `field` is one of the ids passed as `name`."""

    output_field = models.BooleanField()
    _on_postgresql, _on_sqlite = "= ANY", "IN"

    def __init__(self, field: str, name: str) -> None:
        super().__init__(F(field), _IdsParam(name, narrows=type(self) is InIds))

    def as_sql(self, compiler: Any, connection: Database, *_: Any, **__: Any) -> Any:
        column, ids = self.get_source_expressions()
        sql, _ = compiler.compile(column)
        if connection.vendor != "postgresql":
            return f"{sql} {self._on_sqlite} (SELECT value FROM json_each(%s))", [ids]
        of_type = column.output_field.cast_db_type(connection)
        return f"{sql} {self._on_postgresql}(%s::{of_type}[])", [ids]


class NotInIds(InIds):
    _on_postgresql, _on_sqlite = "<> ALL", "NOT IN"


@dataclass(frozen=True)
class _Compiled:
    compiler: Any
    sql: str
    parameters: Sequence[Any]
    conversions: list[Conversion]
    id_list_names: list[str]


@dataclass(eq=False)
class Statement(Generic[M]):
    """A queryset in which `Param` and `InIds` stand for what changes from run to run."""

    queryset: QuerySet[M, Any]
    limit: int | None = None

    def __post_init__(self) -> None:
        self._compiled: dict[tuple[str, ...], _Compiled] = {}
        self._rows_last_time = 0

    def narrowed(self, **conditions: object) -> "Statement[M]":
        return replace(self, queryset=self.queryset.filter(**conditions))

    def values(self, **params: Any) -> list[Any]:
        """Returns the rows of a `values_list` queryset."""
        return self._select(params)[1]

    def objects(self, **params: Any) -> list[M]:
        compiler, rows = self._select(params)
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
        selected = (compiler.klass_info, compiler.select, DEFAULT_DB_ALIAS)
        for relation in get_related_populators(*selected, *_FETCH_MODE):
            for each, row in zip(found, rows, strict=True):
                relation.populate(row, each)
        return found

    def first(self, **params: Any) -> M | None:
        """Returns the first object or None, for a query that finds few."""
        return next(iter(self.objects(**params)), None)

    def get(self, **params: Any) -> M:
        """Returns the one object, or raises the model's `DoesNotExist`."""
        if (found := self.first(**params)) is None:
            raise self.queryset.model.DoesNotExist  # type: ignore[attr-defined]
        return found

    def update(self, values: dict[str, Any], **params: Any) -> int:
        """Sets columns, and counts the rows. An expression among the values is compiled in."""
        computed = {name: it for name, it in values.items() if isinstance(it, models.Expression)}

        def query() -> Query:
            update: Any = self.queryset.query.chain(UpdateQuery)
            update.add_update_values({name: Param(f"set {name}") for name in values} | computed)
            return update  # type: ignore[no-any-return]

        params.update((f"set {name}", value) for name, value in values.items())
        kind = ("update", *values, *map(repr, computed.items()))
        return self._run(kind, query, params)[1].count

    def delete(self, **params: Any) -> None:
        """Deletes the rows with no cascade, so nothing may refer to them."""
        self._run(("delete",), lambda: self.queryset.query.chain(DeleteQuery), params)

    def _select(self, params: dict[str, Any]) -> tuple[Any, list[Any]]:
        compiled, result = self._run(("select",), self._select_query, params)
        return compiled.compiler, converted(result.rows, compiled.conversions)

    def _select_query(self) -> Query:
        return self.queryset[: self.limit].query

    def _compiled_as(self, kind: tuple[str, ...], query: Callable[[], Query]) -> _Compiled:
        if kind not in self._compiled:
            self._compiled[kind] = _compile(query(), this_database())
        return self._compiled[kind]

    def _run(
        self, kind: tuple[str, ...], query: Callable[[], Query], params: dict[str, Any]
    ) -> tuple[_Compiled, Result]:
        database, compiled = this_database(), self._compiled_as(kind, query)
        parameters = [
            each.parameter(params[each.name], database) if isinstance(each, Param) else each
            for each in compiled.parameters
        ]
        sizes = [len(params[name]) for name in compiled.id_list_names]
        single = max(sizes, default=self._rows_last_time) <= 1
        sql = for_one_id(compiled.sql) if single else compiled.sql
        result = execute(database, sql, parameters, keep_plan=single)
        self._rows_last_time = result.count
        return compiled, result


def single_values(statements: Sequence[Statement[Any]]) -> list[Any]:
    """Runs statements of one column, `limit=1` and no `Param` in one query. No row gives None."""
    parts = [each._compiled_as(("select",), each._select_query) for each in statements]
    sql = "SELECT " + ", ".join(f"({part.sql})" for part in parts)
    parameters = [each for part in parts for each in part.parameters]
    converters = [
        (position, convert, column)
        for position, part in enumerate(parts)
        for _, convert, column in part.conversions
    ]
    [row] = converted(execute(this_database(), sql, parameters, keep_plan=True).rows, converters)
    return list(row)


def _compile(query: Query, database: Database) -> _Compiled:
    compiler = query.get_compiler(connection=database)
    sql, parameters = compiler.as_sql()
    if database.vendor == "postgresql" and (query.high_mark or 0) > 1:
        # If it expects fewer rows than the limit, as it does without statistics, PostgreSQL reads
        # and sorts a whole backlog. Given a limit that it can't see, it follows the index's order.
        head, _, tail = sql.rpartition(f" LIMIT {query.high_mark}")
        sql = f"{head} LIMIT (SELECT {query.high_mark}){tail}"
    columns = [column for column, *_ in compiler.select or ()]
    id_list_names = [
        each.name for each in parameters if isinstance(each, _IdsParam) and each.narrows
    ]
    return _Compiled(compiler, sql, parameters, conversions(columns), id_list_names)
