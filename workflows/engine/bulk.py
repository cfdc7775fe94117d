"""Updating many rows, each to its own values."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, models


def update_rows(model: type[models.Model], rows: Sequence[Mapping[str, Any]]) -> None:
    """Each row holds `id` and the same fields to set.

    `bulk_update` builds a CASE for each field and row, which costs more than the rest of a turn.
    """
    connection = connections[DEFAULT_DB_ALIAS]
    quote = connection.ops.quote_name
    by_name = {field.attname: field for field in model._meta.concrete_fields}
    fields = [by_name[name] for name in rows[0] if name != "id"]
    assignments = ", ".join(f"{quote(str(field.column))} = %s" for field in fields)
    sql = f"UPDATE {quote(model._meta.db_table)} SET {assignments} WHERE id = %s"
    values = [
        [
            field.get_db_prep_save(row[field.attname], connection)
            for field in (*fields, by_name["id"])
        ]
        for row in rows
    ]
    with connection.cursor() as cursor:
        cursor.executemany(sql, values)
