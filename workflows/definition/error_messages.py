"""Puts values, places and pydantic's errors into plain words."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import islice
from typing import TYPE_CHECKING, Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from workflows.definition.values import Json
from workflows.errors import InvalidError

if TYPE_CHECKING:
    # Slots are made of templates, which word their errors here.
    from workflows.definition.slots import Path

MAX_FIELD_ERRORS = 20
_MAX_FIELD_NAME = 80
_MAX_QUOTED = 80
_MAX_LISTED = 12

_EXPECTED = {
    "string_type": "text",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "finite_number": "a number",
    "list_type": "a list",
    "tuple_type": "a list",
    "dict_type": "a mapping of names to values",
    "model_type": "a mapping of names to values",
    "literal_error": "{expected}",
    "enum": "{expected}",
    "greater_than": "more than {gt:,}",
    "greater_than_equal": "at least {ge:,}",
    "less_than": "less than {lt:,}",
    "less_than_equal": "at most {le:,}",
}


def quoted(value: Json) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _MAX_QUOTED else f"{text[:_MAX_QUOTED]}…"


def listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    shown = ", ".join(map(quoted, ordered[:_MAX_LISTED]))
    return shown if len(ordered) <= _MAX_LISTED else f"{shown}, …"


def first_repeated(names: Sequence[str]) -> str | None:
    return next((name for name in names if names.count(name) > 1), None)


def nearest(name: str, known: Collection[str]) -> str | None:
    by_folded = {each.lower(): each for each in known}
    matches = get_close_matches(name[:_MAX_QUOTED].lower(), by_folded, n=1, cutoff=0.7)
    return by_folded[matches[0]] if matches else None


def suggestion(name: str, known: Collection[str]) -> str:
    """Suggest a known name, in a sentence with a leading space, or return ""."""
    if match := nearest(name, known):
        return f" Did you mean {quoted(match)}?"
    return f" Choose from {listed(known)}." if known else ""


def field_name(path: Path) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return "".join(parts).removeprefix(".")


def explain(
    error: ValidationError,
    model: type[BaseModel],
    data: Json,
    quote: Callable[[Json], str] = quoted,
) -> Iterator[tuple[Path, str]]:
    """Yield each validation error as its path in `data` and a sentence."""
    details = error.errors(include_url=False)
    misspelt = {
        (*loc[:-1], nearest(str(loc[-1]), _fields_at(model, loc[:-1])))
        for loc in (each["loc"] for each in details if each["type"] == "extra_forbidden")
    }
    for detail in details:
        loc = detail["loc"]
        if detail["type"] == "extra_forbidden":
            hint = suggestion(str(loc[-1]), _fields_at(model, loc[:-1]))
            yield _place(data, loc), f"There is no such field.{hint}"
        elif detail["type"] != "missing":
            yield _place(data, loc), _sentence(detail, quote)
        elif loc not in misspelt:
            yield (*_place(data, loc[:-1]), loc[-1]), "This field is required."


def _sentence(detail: ErrorDetails, quote: Callable[[Json], str]) -> str:
    kind, value, facts = detail["type"], detail["input"], detail.get("ctx", {})
    if kind == "value_error":
        return str(facts["error"])
    if kind in _EXPECTED:
        expected = _EXPECTED[kind].format(**facts).replace("'", '"')
        return f"Expected {expected}, not {quote(value)}."
    unit = "characters" if isinstance(value, str) else "entries"
    if kind in ("too_long", "string_too_long"):
        return f"It has {len(value):,} {unit}; the limit is {facts['max_length']:,}."
    if kind in ("too_short", "string_too_short"):
        least = facts["min_length"]
        return "It can't be empty." if least == 1 else f"It needs at least {least} {unit}."
    return f"{quote(value)} is not allowed here. {detail['msg']}."


def _place(data: Json, loc: Path) -> Path:
    """Drop the parts that pydantic adds to `loc`, such as the index of a value made a list."""
    path: list[str | int] = []
    for part in loc:
        in_list = isinstance(data, list) and isinstance(part, int) and part < len(data)
        if in_list or (isinstance(data, dict) and part in data):
            path.append(part)
            data = data[part]
    return tuple(path)


def _fields_at(model: type[BaseModel], loc: Sequence[str | int]) -> list[str]:
    fields = _annotations_within(model)
    for part in loc:
        if part in fields:
            fields = _annotations_within(fields[str(part)])
    return list(fields)


def _annotations_within(annotation: Any) -> dict[str, Any]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {info.alias or n: info.annotation for n, info in annotation.model_fields.items()}
    return {
        name: inner
        for argument in get_args(annotation)
        for name, inner in _annotations_within(argument).items()
    }


def invalid_fields(
    code: str, explained: Iterable[tuple[Path, str]], within: Path = ()
) -> InvalidError:
    """Build one `InvalidError` that lists the first few errors from `explain`."""
    errors = [
        {"field": field_name((*within, *path))[:_MAX_FIELD_NAME], "message": message}
        for path, message in islice(explained, MAX_FIELD_ERRORS)
    ]
    detail = " ".join(f"{each['field']}: {each['message']}" for each in errors)
    return InvalidError(code, detail, errors=errors)
