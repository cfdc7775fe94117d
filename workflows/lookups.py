"""Queries that every API call runs. The ORM takes longer to build one than to run it."""

from functools import cached_property
from typing import Any, Generic, TypeVar

from django.db import connection, models

M = TypeVar("M", bound=models.Model)


class Lookup(Generic[M]):
    """One row of `model`, found by `rest`: the SQL after FROM, in which its table is `found`."""

    def __init__(self, model: type[M], rest: str, *, also: str = "NULL") -> None:
        self._model, self._fields = model, model._meta.concrete_fields
        self._names = [field.attname for field in self._fields]
        columns = ", ".join(f'found."{name}"' for name in self._names)
        self._sql = f"SELECT {columns}, {also} FROM {model._meta.db_table} found {rest}"

    def first(self, *parameters: Any) -> tuple[M, Any] | None:
        """The row, and the value of `also`."""
        with connection.cursor() as cursor:
            cursor.execute(self._sql, parameters)
            row = cursor.fetchone()
        if row is None:
            return None
        *values, also = row
        for position, convert, column in self._converters:
            values[position] = convert(values[position], column, connection)
        return self._model.from_db(connection.alias, self._names, values), also

    @cached_property
    def _converters(self) -> list[tuple[int, Any, Any]]:
        return [
            (position, convert, field.cached_col)
            for position, field in enumerate(self._fields)
            for convert in connection.ops.get_db_converters(field.cached_col)
            + field.get_db_converters(connection)
        ]
