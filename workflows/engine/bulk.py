"""Writing many rows in one statement.

The ORM prepares each value on its own, which costs more than the rest of a turn. PostgreSQL is
handed a batch as one JSON document instead.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from django.db import models
from pydantic_core import to_json

from workflows.models import IndexField
from workflows.sql import execute, for_one_id, id_list, this_database

_ROWS_A_STATEMENT = 500

_Values: TypeAlias = dict[str, Any]
_Field: TypeAlias = "models.Field[Any, Any]"


def insert_rows(
    rows: Sequence[models.Model], *, or_update: Sequence[str] = (), or_skip: bool = False
) -> None:
    """Rows of one model. One that is there already may have some fields set, or be skipped."""
    if not rows:
        return
    model, connection = type(rows[0]), this_database()
    if connection.vendor != "postgresql":
        model._default_manager.bulk_create(
            rows,
            batch_size=_ROWS_A_STATEMENT,
            ignore_conflicts=or_skip,
            update_conflicts=bool(or_update),
            unique_fields=["id"] if or_update else None,
            update_fields=or_update,
        )
        return
    names, sql = _insert_statement(model, tuple(or_update), or_skip)
    values = [{name: row[name] for name in names} for row in map(vars, rows)]
    for _, document in _documents(model, values):
        # An insert has but one plan.
        execute(connection, sql, [document], keep_plan=True)
    for row in rows:
        row._state.adding, row._state.db = False, connection.alias


def update_rows(model: type[models.Model], rows: Sequence[Mapping[str, Any]]) -> None:
    """Each row holds `id` and the same fields to set."""
    table, names = _quote(model._meta.db_table), [name for name in rows[0] if name != "id"]
    connection = this_database()
    if connection.vendor == "postgresql":
        id_type = model._meta.pk.cast_db_type(connection)
        # The planner can't count a document's rows. Without the list it may scan the table.
        source = (
            f"{_records(model)} new WHERE {table}.id = new.id AND {table}.id = ANY(%s::{id_type}[])"
        )
        sql = f"UPDATE {table} SET {_assignments(names, 'new')} FROM {source}"
        for part, document in _documents(model, [dict(row) for row in rows]):
            ids, single = id_list([row["id"] for row in part], connection), len(part) == 1
            execute(
                connection, for_one_id(sql) if single else sql, [document, ids], keep_plan=single
            )
        return
    fields = [_fields(model)[name] for name in (*names, "id")]
    assignments = ", ".join(f"{_quote(name)} = %s" for name in names)
    values = [[f.get_db_prep_save(row[f.attname], connection) for f in fields] for row in rows]
    with connection.cursor() as cursor:
        cursor.executemany(f"UPDATE {table} SET {assignments} WHERE id = %s", values)


def _documents(
    model: type[models.Model], rows: list[_Values]
) -> Iterator[tuple[list[_Values], str]]:
    for name, convert in _conversions(model):
        for row in rows if name in rows[0] else ():
            if row[name] is not None:
                row[name] = convert(row[name])
    for first in range(0, len(rows), _ROWS_A_STATEMENT):
        part = rows[first : first + _ROWS_A_STATEMENT]
        yield part, to_json(part).decode()


@cache
def _insert_statement(
    model: type[models.Model], or_update: tuple[str, ...], or_skip: bool
) -> tuple[list[str], str]:
    names = [name for name, field in _fields(model).items() if field is not model._meta.auto_field]
    columns = ", ".join(map(_quote, names))
    sql = f"INSERT INTO {_quote(model._meta.db_table)} ({columns})"
    sql += f" SELECT {columns} FROM {_records(model)}"
    if or_update:
        sql += f" ON CONFLICT (id) DO UPDATE SET {_assignments(or_update, 'excluded')}"
    return names, f"{sql} ON CONFLICT DO NOTHING" if or_skip else sql


@cache
def _fields(model: type[models.Model]) -> dict[str, _Field]:
    """By attribute name, which is also the column's."""
    return {field.attname: field for field in model._meta.concrete_fields}


@cache
def _conversions(model: type[models.Model]) -> list[tuple[str, Callable[[Any], str]]]:
    """For the values whose JSON is not the text that PostgreSQL takes."""

    def each() -> Iterator[tuple[str, Callable[[Any], str]]]:
        for name, field in _fields(model).items():
            if isinstance(field, models.BinaryField):
                yield name, lambda value: "\\x" + value.hex()
            elif isinstance(field, IndexField):
                yield name, field.get_prep_value

    return list(each())


def _records(model: type[models.Model]) -> str:
    return f"json_populate_recordset(NULL::{_quote(model._meta.db_table)}, %s)"


def _assignments(names: Sequence[str], source: str) -> str:
    return ", ".join(f"{_quote(name)} = {source}.{_quote(name)}" for name in names)


def _quote(name: str) -> str:
    return f'"{name}"'
