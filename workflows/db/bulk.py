"""Writing many rows, of several tables, in one statement.

The ORM prepares each value on its own, which costs more than the rest of a turn. PostgreSQL is
handed each table's rows as one JSON document instead.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from django.core.exceptions import EmptyResultSet
from django.db import connection, models, transaction
from pydantic_core import to_json

from workflows.db.bulk_sql import (
    delete_statement,
    depends_on_order,
    fields_of,
    insert_statement,
    json_converters,
    quoted_table,
    update_statement,
)
from workflows.db.sql import Database, execute, for_one_id, id_list, this_database

_ROWS_PER_STATEMENT = 500

_Model: TypeAlias = type[models.Model]
_Values: TypeAlias = dict[str, Any]


class _ImmediateWriter:
    """Sends each write at once, in a way that any database takes."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def insert(
        self, rows: Sequence[models.Model], *, or_update: Sequence[str] = (), or_skip: bool = False
    ) -> None:
        """Inserts rows of one model. If one exists, sets its `or_update` fields, or skips it."""
        type(rows[0])._default_manager.bulk_create(
            rows,
            batch_size=_ROWS_PER_STATEMENT,
            ignore_conflicts=or_skip,
            update_conflicts=bool(or_update),
            unique_fields=["id"] if or_update else None,
            update_fields=or_update,
        )

    def update(self, model: _Model, rows: Sequence[Mapping[str, Any]]) -> None:
        """Updates rows. Each mapping holds a primary key and the same fields to set."""
        key, database = model._meta.pk.attname, self._database
        names = [name for name in rows[0] if name != key]
        fields = [fields_of(model)[name] for name in (*names, key)]
        assignments = ", ".join(f'"{name}" = %s' for name in names)
        values = [[f.get_db_prep_save(row[f.attname], database) for f in fields] for row in rows]
        with database.cursor() as cursor:
            cursor.executemany(
                f"UPDATE {quoted_table(model)} SET {assignments} WHERE {key} = %s", values
            )

    def delete(self, model: _Model, ids: Collection[Any]) -> None:
        """Deletes rows by primary key, with no cascade, so nothing may refer to them."""
        key = model._meta.pk
        values = [[key.get_db_prep_value(id, self._database)] for id in ids]
        with self._database.cursor() as cursor:
            cursor.executemany(
                f"DELETE FROM {quoted_table(model)} WHERE {key.attname} = %s", values
            )

    def send(self) -> None:
        pass

    def before_query(self, run: Callable[..., Any], sql: str, *more: Any) -> Any:
        return run(sql, *more)


@dataclass
class _Write:
    """One kind of write to one table. Its SQL takes `rows`, `ids` or both, in that order."""

    rows: list[_Values]
    ids: list[Any]


class _PostgresWriter(_ImmediateWriter):
    """Joins writes into one statement. CTEs don't see each other, so it writes each row once."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._writes: dict[str, _Write] = {}
        # The primary keys that those write to, by table.
        self._keys: dict[str, list[Any]] = {}

    def insert(
        self, rows: Sequence[models.Model], *, or_update: Sequence[str] = (), or_skip: bool = False
    ) -> None:
        model = type(rows[0])
        names, sql = insert_statement(model, tuple(or_update), or_skip)
        key = model._meta.pk.attname
        for batch in _json_batches(
            model, [{name: row[name] for name in names} for row in map(vars, rows)]
        ):
            self._write_for(model, sql, [row.get(key) for row in batch]).rows += batch
        for row in rows:
            row._state.adding, row._state.db = False, self._database.alias

    def update(self, model: _Model, rows: Sequence[Mapping[str, Any]]) -> None:
        key, sql = model._meta.pk.attname, update_statement(model, tuple(rows[0]))
        for batch in _json_batches(model, [dict(row) for row in rows]):
            ids = [row[key] for row in batch]
            write = self._write_for(model, sql, ids)
            write.rows += batch
            write.ids += ids

    def delete(self, model: _Model, ids: Collection[Any]) -> None:
        self._write_for(model, delete_statement(model), list(ids)).ids += ids

    def _write_for(self, model: _Model, sql: str, keys: list[Any]) -> _Write:
        table = model._meta.db_table
        if earlier := self._keys.get(table):
            is_new_kind = sql not in self._writes
            if (
                len(earlier) + len(keys) > _ROWS_PER_STATEMENT
                or (is_new_kind and depends_on_order(model))
                or not (set(earlier) - {None}).isdisjoint(keys)
            ):
                self.send()
        self._keys.setdefault(table, []).extend(keys)
        return self._writes.setdefault(sql, _Write([], []))

    def send(self) -> None:
        writes, self._writes = self._writes, {}
        try:
            if writes:
                self._execute(writes)
        except BaseException:
            # The query that needed them may have its error caught. The block must still fail.
            self._writes = writes
            raise
        self._keys = {}

    def _execute(self, writes: dict[str, _Write]) -> None:
        parameters = []
        for write in writes.values():
            parameters += [to_json(write.rows).decode()] if write.rows else []
            parameters += [id_list(write.ids, self._database)] if write.ids else []
        *others, sql = (for_one_id(sql) if len(it.ids) == 1 else sql for sql, it in writes.items())
        if others:
            named = ", ".join(f"write{number} AS ({each})" for number, each in enumerate(others))
            sql = f"WITH {named} {sql}"
        is_small = all(len(write.ids) <= 1 for write in writes.values())
        execute(self._database, sql, parameters, keep_plan=is_small)

    def before_query(self, run: Callable[..., Any], sql: str, *more: Any) -> Any:
        if self._writes:
            if sql.startswith("ROLLBACK TO"):
                # All of it came after that savepoint, which sent what was there before.
                self._writes, self._keys = {}, {}
            elif "SAVEPOINT" in sql or not _words_in(sql).isdisjoint(self._keys):
                self.send()
        return run(sql, *more)


Writer: TypeAlias = _ImmediateWriter


@contextmanager
def writing(*, atomic: bool = False) -> Iterator[Writer]:
    """Yields a writer that may hold writes back, until a query names their table or the block ends.

    The writes to one row keep their order. With `atomic`, which allows one row for each table, a
    failure undoes all the writes and leaves a surrounding transaction usable.
    """
    database = this_database()
    is_postgres = database.vendor == "postgresql"
    writer = (_PostgresWriter if is_postgres else _ImmediateWriter)(database)
    is_one_statement = is_postgres and not database.in_atomic_block
    with transaction.atomic() if atomic and not is_one_statement else nullcontext():
        with database.execute_wrapper(writer.before_query):
            yield writer
        writer.send()


def insert_rows(rows: Sequence[models.Model], *, or_skip: bool = False) -> None:
    with writing() as writer:
        writer.insert(rows, or_skip=or_skip)


def update_rows(model: _Model, rows: Sequence[Mapping[str, Any]]) -> None:
    with writing() as writer:
        writer.update(model, rows)


def _json_batches(model: _Model, rows: list[_Values]) -> Iterator[list[_Values]]:
    for name, convert in json_converters(model):
        for row in rows if name in rows[0] else ():
            if row[name] is not None:
                row[name] = convert(row[name])
    for first in range(0, len(rows), _ROWS_PER_STATEMENT):
        yield rows[first : first + _ROWS_PER_STATEMENT]


@lru_cache(maxsize=256)
def _words_in(sql: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", sql))


def insert_selected(model: _Model, name: str, selected: models.QuerySet[Any], **same: Any) -> int:
    """Inserts a row for each value that `selected` gives, without reading them, and counts them.

    The value goes into the field `name`. Fields that are not in `same` need a `db_default`.
    """
    fields: list[Any] = [model._meta.get_field(each) for each in (*same, name)]
    values = [
        field.get_db_prep_save(value, connection)
        for field, value in zip(fields, same.values(), strict=False)
    ]
    try:
        select, params = selected.query.sql_with_params()
    except EmptyResultSet:
        return 0
    quote = connection.ops.quote_name
    columns = ", ".join(quote(field.column) for field in fields)
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {quote(model._meta.db_table)} ({columns}) "
            f"SELECT {'%s, ' * len(values)}selected.* FROM ({select}) selected",
            [*values, *params],
        )
        return int(cursor.rowcount)
