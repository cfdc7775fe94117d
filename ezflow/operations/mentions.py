"""Finding an address in any column of any row, encrypted or not."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from django.db import models
from django.db.models import QuerySet

from workflows.definition.fields import parse_address
from workflows.definition.values import Json
from workflows.errors import InvalidError, UnreadableError
from workflows.models import Job
from workflows.sealing import SealedField

_PHONE_NUMBER = re.compile(r"\+[1-9][0-9]{6,14}")
_ROWS_A_FETCH = 100


def clean_contact(text: str) -> str:
    """An email address in lower case, or a phone number in E.164."""
    if _PHONE_NUMBER.fullmatch(number := re.sub(r"[\s().-]", "", text)):
        return number
    try:
        return parse_address(text)
    except ValueError:
        message = "Give one email address, or a phone number such as +4915112345678."
        raise InvalidError("invalid_address", message) from None


@cache
def job_tables() -> dict[type[models.Model], str]:
    """Each model whose rows are deleted with a Job, and its lookup of that Job's id."""
    tables: dict[type[models.Model], str] = {Job: "id"}
    owners: list[type[models.Model]] = [Job]
    for owner in owners:
        for link in owner._meta.get_fields(include_hidden=True):
            if not isinstance(link, models.ManyToOneRel) or link.on_delete is not models.CASCADE:
                continue
            if link.related_model not in tables:
                tables[link.related_model] = f"{link.field.name}__{tables[owner]}"
                owners.append(link.related_model)
    return tables


class Search:
    """Collects what the rows searched belong to, as each search's `owner` lookup gives it."""

    def __init__(self, address: str) -> None:
        self._address = address
        # Not as part of a longer one, such as jo.ann@example.com or ann@example.com.au.
        before = r"(?<![\w.+-])(?<!\w')" if "@" in address else ""
        self._whole = re.compile(rf"{before}{re.escape(address)}(?![\w-]|\.\w)")
        self.found: set[Any] = set()
        self.unreadable: set[Any] = set()

    def through(self, rows: QuerySet[Any], owner: str) -> None:
        columns = rows.model._meta.concrete_fields
        sealed = [column for column in columns if isinstance(column, SealedField)]
        kinds = models.CharField | models.TextField | models.JSONField
        plain = [column.name for column in columns if isinstance(column, kinds)]
        names = {owner, *plain, *(name for each in sealed for name in (each.name, each.bound_to))}
        for row in rows.values(*names).iterator(_ROWS_A_FETCH):
            values = [row[name] for name in plain]
            for column in sealed:
                try:
                    values.append(column.read(row[column.name], row[column.bound_to]))
                except UnreadableError:
                    self.unreadable.add(row[owner])
            if any(map(self._is_in, _texts(values))):
                self.found.add(row[owner])

    def _is_in(self, text: str) -> bool:
        text = text.lower()
        return self._address in text and bool(self._whole.search(text))


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(item)
