"""Builds and caches the SQL of bulk writes, from a model's fields."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

from django.db import models

from workflows.db.sql import this_database

_Model: TypeAlias = type[models.Model]
_Field: TypeAlias = "models.Field[Any, Any]"


@cache
def insert_statement(
    model: _Model, or_update: tuple[str, ...], or_skip: bool
) -> tuple[list[str], str]:
    names = [
        name for name, field in fields_of(model).items() if field is not model._meta.auto_field
    ]
    columns = ", ".join(f'"{name}"' for name in names)
    sql = f"INSERT INTO {quoted_table(model)} ({columns}) SELECT {columns} FROM {_records(model)}"
    if or_update:
        sql += f" ON CONFLICT (id) DO UPDATE SET {_assignments(or_update, 'excluded')}"
    return names, f"{sql} ON CONFLICT DO NOTHING" if or_skip else sql


@cache
def update_statement(model: _Model, names: tuple[str, ...]) -> str:
    table, key = quoted_table(model), model._meta.pk.attname
    assignments = _assignments([name for name in names if name != key], "new")
    # The planner can't count a document's rows. Without the list it may scan the table.
    matching = f"{table}.{key} = new.{key} AND {_has_one_of_the_ids(model)}"
    return f"UPDATE {table} SET {assignments} FROM {_records(model)} new WHERE {matching}"


@cache
def delete_statement(model: _Model) -> str:
    return f"DELETE FROM {quoted_table(model)} WHERE {_has_one_of_the_ids(model)}"


def _has_one_of_the_ids(model: _Model) -> str:
    key = model._meta.pk
    return f"{quoted_table(model)}.{key.attname} = ANY(%s::{key.cast_db_type(this_database())}[])"


@cache
def depends_on_order(model: _Model) -> bool:
    """Says whether writes to different rows can interfere, through a sequence or a unique index."""
    meta = model._meta
    return bool(
        meta.auto_field
        or meta.unique_together
        or any(each.unique and not each.primary_key for each in meta.concrete_fields)
        or any(isinstance(each, models.UniqueConstraint) for each in meta.constraints)
    )


@cache
def fields_of(model: _Model) -> dict[str, _Field]:
    """Maps each attribute name, which is also the column's name, to its field."""
    return {field.attname: field for field in model._meta.concrete_fields}


@cache
def json_converters(model: _Model) -> list[tuple[str, Callable[[Any], Any]]]:
    """Lists the columns whose Python value can't go into the JSON as it is, with a converter."""
    found: list[tuple[str, Callable[[Any], Any]]] = []
    for name, field in fields_of(model).items():
        if isinstance(field, models.BinaryField):
            found.append((name, lambda value: "\\x" + value.hex()))
        elif not type(field).get_prep_value.__module__.startswith("django."):
            # A custom field that has its own stored form.
            found.append((name, field.get_prep_value))
    return found


def _records(model: _Model) -> str:
    return f"json_populate_recordset(NULL::{quoted_table(model)}, %s)"


def _assignments(names: Sequence[str], source: str) -> str:
    return ", ".join(f'"{name}" = {source}."{name}"' for name in names)


def quoted_table(model: _Model) -> str:
    return f'"{model._meta.db_table}"'
