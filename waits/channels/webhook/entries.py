"""Renders a `webhook` connection's templates over a request, into its events or starts."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic.alias_generators import to_camel

from waits.channels.webhook.templates import reads_item
from waits.events.new_event import TEXT_FIELDS
from workflows.definition.rendering import render_late
from workflows.definition.templates import TemplateError
from workflows.definition.values import Json, checked_json
from workflows.errors import EzFlowError, InvalidError, TooLargeError
from workflows.models.keys import checked_key

MAX_EVENTS, MAX_STARTS = 5000, 1000
_MAX_RENDERED_BYTES = 20 * 1024 * 1024


class Entry(NamedTuple):
    """One event or start."""

    # The text fields of `NewEvent`.
    keys: dict[str, Any]
    # The payload, or the Job's input.
    data: Json


@dataclass(frozen=True, repr=False)
class EntryRenderer:
    # The connection's settings, by their names in Python.
    settings: Mapping[str, Any]
    starts_jobs: bool
    # Stands in for `id`.
    delivery_id: str

    def entries(self, body: Json, headers: dict[str, str]) -> tuple[list[Entry], int]:
        """Render the request's entries, and count those that `if` left out."""
        variables = {"body": body, "headers": headers}
        condition = self.settings["if_"]
        if condition and not reads_item(condition) and not self._render("if_", variables):
            return [], 1
        if self.settings["each"] is None:
            return [self._entry(variables, body)], 0
        items = self._items(variables)
        entries = list(self._item_entries(items, variables))
        return entries, len(items) - len(entries)

    def _items(self, variables: dict[str, Json]) -> list[Json]:
        items = self._render("each", variables)
        if not isinstance(items, list | None):
            raise InvalidError("invalid_value", "The connection's `each` must give a list.")
        if len(items or ()) > (limit := MAX_STARTS if self.starts_jobs else MAX_EVENTS):
            message = f"The connection's `each` may give {limit:,} items. Send smaller batches."
            raise TooLargeError("too_large", message)
        return items or []

    def _item_entries(self, items: list[Json], variables: dict[str, Json]) -> Iterator[Entry]:
        tests_items, names_items = reads_item(self.settings["if_"]), reads_item(self.settings["id"])
        size = 0
        for position, item in enumerate(items):
            with_item = variables | {"item": item}
            try:
                if tests_items and not self._render("if_", with_item):
                    continue
                entry = self._entry(with_item, item)
                size += len(checked_json(entry.data, "Its data"))
            except EzFlowError as error:
                error.message = f"Nothing was stored. Item [{position}]: {error.message}"
                error.args = (error.message,)
                raise
            if size > _MAX_RENDERED_BYTES:
                message = f"The items' data is over {_MAX_RENDERED_BYTES:,} bytes in all."
                raise TooLargeError("too_large", message)
            # An id that names the whole request tells its items apart only with their position.
            if not names_items or entry.keys["id"] == self.delivery_id:
                id = f"{entry.keys['id']} {position}"
                entry.keys["id"] = hashlib.sha256(id.encode()).hexdigest()
            yield entry

    def _entry(self, variables: dict[str, Json], whole: Json) -> Entry:
        keys = {name: self._key(name, variables) for name in TEXT_FIELDS}
        keys["id"] = keys["id"] or self.delivery_id
        name = "input" if self.starts_jobs else "payload"
        return Entry(keys, whole if self.settings[name] is None else self._render(name, variables))

    def _key(self, name: str, variables: dict[str, Json]) -> str | None:
        if (template := self.settings[name]) is None:
            return None
        value = self._render(name, variables)
        if value is None and template.chooses_null and name in ("id", "correlation_id"):
            return None
        return checked_key(value, _label(name))

    def _render(self, name: str, variables: dict[str, Json]) -> Json:
        try:
            return render_late(self.settings[name], variables)
        except TemplateError as error:
            raise TemplateError(f"{_label(name)}: {error.message}") from None


def _label(name: str) -> str:
    return f"The connection's `{to_camel(name.removesuffix('_'))}`"
