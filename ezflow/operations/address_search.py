"""Finding an address in any column of any row, encrypted or not."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from typing import Any
from uuid import UUID

from django.db import models
from django.db.models import QuerySet

from workflows.db.encryption import SealedField
from workflows.db.pooling import in_chunks
from workflows.definition.addresses import normalize_address, parse_address, spellings
from workflows.definition.phone_numbers import dialled_digits, parse_phone_number
from workflows.definition.values import Json
from workflows.errors import InvalidError, UnreadableError
from workflows.models import Job

_PHONE_NUMBER = re.compile(r"\+[1-9][0-9]{6,14}")
_ADDRESS = re.compile(r"(?<![\w.+'-])'*+([\w.+'-]++@[\w-]++(?:\.[\w-]++)*+)")


def clean_contact(text: str) -> str:
    """Normalize an email address or a phone number."""
    # A number is not judged, so that one which an earlier release sent to can be erased.
    if _PHONE_NUMBER.fullmatch(number := dialled_digits(text) or ""):
        with suppress(ValueError):
            return parse_phone_number(number)
        return number
    try:
        return parse_address(text)
    except ValueError:
        message = "Give one email address, or a phone number such as +4915112345678."
        raise InvalidError("invalid_address", message) from None


@cache
def job_tables() -> dict[type[models.Model], str]:
    """Map each model whose rows are deleted with a Job to its lookup of that Job's id."""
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
    """Scans rows for an address, and collects the `owner` value of each that mentions it."""

    def __init__(self, address: str) -> None:
        self._spellings = spellings(address)
        # Not as part of a longer one, such as jo.ann@example.com or ann@example.com.au.
        before = r"(?<![\w.+-])(?<!\w')" if "@" in address else ""
        any_spelling = "|".join(map(re.escape, self._spellings))
        self._whole = re.compile(rf"{before}(?:{any_spelling})(?![\w-]|\.\w)")
        self.found: set[Any] = set()
        self.unreadable: set[Any] = set()

    def scan(self, rows: QuerySet[Any], owner: str) -> None:
        for row_owner, values in _read(rows, owner, self.unreadable):
            if any(map(self.is_in, _texts(values))):
                self.found.add(row_owner)

    def is_in(self, text: str) -> bool:
        text = text.lower()
        text = text if text.isascii() else unicodedata.normalize("NFC", text)
        return any(each in text for each in self._spellings) and bool(self._whole.search(text))


def contacts_by_job(job_ids: Collection[UUID]) -> dict[UUID, set[str]]:
    """Collect the `contact_digests` of all that each of these Jobs has stored."""
    digests: dict[UUID, set[str]] = defaultdict(set)
    for model, lookup in job_tables().items():
        rows = model._base_manager.filter(**{f"{lookup}__in": job_ids})
        for job_id, values in _read(rows, lookup, unreadable=set()):
            digests[job_id] |= contact_digests("\n".join(_texts(values)))
    return digests


def contact_digests(text: str) -> set[str]:
    """Make a digest of each email address and phone number in `text`."""
    addresses = _ADDRESS.findall(text.lower()) if "@" in text else []
    contacts = {*map(normalize_address, addresses), *_PHONE_NUMBER.findall(text)}
    return {hashlib.sha256(contact.encode()).hexdigest()[:16] for contact in contacts}


def _read(rows: QuerySet[Any], owner: str, unreadable: set[Any]) -> Iterator[tuple[Any, Json]]:
    """Yield each row's owner, with the values of its text and encrypted columns."""
    columns = rows.model._meta.concrete_fields
    sealed = [column for column in columns if isinstance(column, SealedField)]
    kinds = models.CharField | models.TextField | models.JSONField
    plain = [column.name for column in columns if isinstance(column, kinds)]
    names = {owner, *plain, *(name for each in sealed for name in (each.name, each.bound_to))}
    for row in in_chunks(rows.values("pk", *names - {"pk"})):
        values = [row[name] for name in plain]
        for column in sealed:
            try:
                values.append(column.read(row[column.name], row[column.bound_to]))
            except UnreadableError:
                unreadable.add(row[owner])
        yield row[owner], values


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(item)
