"""What one rendering may see and spend, and how it reads values."""

import math
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Any, TypeAlias

from workflows.definition.values import MAX_DEPTH, MAX_VALUE_BYTES, Json, to_json
from workflows.errors import InvalidError

MAX_SIZE = MAX_VALUE_BYTES
MAX_ITEMS = 100_000
# A unit is roughly one word of a template evaluated, one value visited or 16 characters read.
MAX_WORK = 3_000_000
_CHARACTERS_A_UNIT = 16
_MAX_HELD = 8 * MAX_SIZE


class TemplateError(InvalidError):
    def __init__(self, message: str) -> None:
        super().__init__("template_error", message)


class UndefinedError(TemplateError):
    """The one fault that `default` recovers from."""


class Scope:
    __slots__ = ("_held", "_work", "locals", "variables")

    def __init__(self, variables: Mapping[str, Any]) -> None:
        self.variables = variables
        self.locals: dict[str, Any] = {}
        self._work = 0
        self._held = 0

    def spend(self, units: int) -> None:
        self._work += units
        if self._work > MAX_WORK:
            raise TemplateError(
                f"The template does too much work: the limit is {MAX_WORK:,} operations."
            )

    def spend_on_reading(self, value: Any) -> None:
        if isinstance(value, str):
            self.spend(len(value) // _CHARACTERS_A_UNIT)

    def assign(self, name: str, value: Any) -> None:
        self._held += _text_size(value) - _text_size(self.locals.get(name))
        if self._held > _MAX_HELD:
            raise TemplateError(f"Variables hold over the limit of {_MAX_HELD:,} characters.")
        self.locals[name] = value


Expression: TypeAlias = Callable[[Scope], Any]


def _text_size(value: Any) -> int:
    # Text that is traced for escaping also holds a list of its parts.
    return len(value) + len(getattr(value, "parts", ())) if isinstance(value, str) else 0


def check_size(size: int) -> None:
    if size > MAX_SIZE:
        raise TemplateError(f"The result is over the limit of {MAX_SIZE:,} characters (1 MB).")


def kind_of(value: Any) -> str:
    """Its JSON type, as messages name it. They never quote run data."""
    if isinstance(value, str):
        return "text"
    if isinstance(value, bool):
        return "a boolean"
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return "a number"
    if value is None:
        return "null"
    if isinstance(value, list | tuple):
        return "a list"
    if isinstance(value, Mapping):
        return "an object"
    raise TemplateError("The value is not JSON data.")


def as_json(value: Any, scope: Scope) -> Json:
    """A copy made of plain types, which shares nothing that can change with the run's data."""
    if type(value) is int:
        return value
    size = visited = 0

    def copy(item: Any, depth: int) -> Json:
        nonlocal size, visited
        kind = kind_of(item)
        visited += 1
        size += 1 + (len(item) if kind == "text" else 0)
        check_size(size - 1)
        if kind not in ("a list", "an object"):
            return str(item) if kind == "text" else item
        if depth == MAX_DEPTH:
            raise TemplateError(f"The value is nested more than {MAX_DEPTH} levels deep.")
        if kind == "a list":
            return [copy(member, depth + 1) for member in item]
        return {copy(key, depth): copy(member, depth + 1) for key, member in item.items()}

    result = copy(value, 0)
    scope.spend(2 * visited + size // _CHARACTERS_A_UNIT)
    return result


def as_text(value: Any, scope: Scope) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    text = str(value) if type(value) is int else to_json(as_json(value, scope))
    scope.spend_on_reading(text)
    return text


def as_boolean(value: Any, needed_by: str) -> bool:
    if isinstance(value, bool):
        return value
    raise TemplateError(
        f"{needed_by} needs true or false, but got {kind_of(value)}. Compare it with something."
    )


def suggestion(name: str, known: Iterable[str]) -> str:
    nearest = get_close_matches(name[:60], list(known), n=1)
    return f" Did you mean `{nearest[0]}`?" if nearest else ""


def excerpt(source: str) -> str:
    text = " ".join(source.split())
    return f"`{text}`" if len(text) <= 100 else f"`{text[:100]}…`"
