"""What one rendering may see and spend, and how it reads values."""

import math
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from liquid import BoundTemplate, RenderContext, Token, Undefined
from liquid.builtin.tags.for_tag import ForLoop
from liquid.utils import ReadOnlyChainMap

from workflows.definition.values import MAX_DEPTH, MAX_VALUE_BYTES, Json, to_json
from workflows.errors import InvalidError

MAX_SIZE = MAX_VALUE_BYTES
# A unit is roughly 2 characters of a loop's expressions, one value visited or 16 characters read.
MAX_WORK = 3_000_000
_CHARACTERS_A_UNIT = 16
_PATH = re.compile(r"(?:[\w.?-]|\[[^]]*]+)*")


class TemplateError(InvalidError):
    def __init__(self, message: str) -> None:
        super().__init__("template_error", message)


class UndefinedError(TemplateError):
    """The one fault that `default` recovers from."""


class Scope(RenderContext):
    def __init__(self, template: BoundTemplate, variables: Mapping[str, Any]) -> None:
        super().__init__(template)
        self.scope = ReadOnlyChainMap(self.locals, variables)
        self._work = 0

    def spend(self, units: int) -> None:
        self._work += units
        if self._work > MAX_WORK:
            raise TemplateError(f"The template is over the limit of {MAX_WORK:,} operations.")

    def spend_on(self, *values: Any) -> None:
        for value in values:
            if isinstance(value, str):
                # Text that is traced for escaping also holds a list of its parts.
                self.spend(
                    (len(value) + 4 * len(getattr(value, "parts", ()))) // _CHARACTERS_A_UNIT
                )

    def assign(self, key: str, val: Any) -> None:
        self.spend_on(val)
        super().assign(key, val)

    def get(self, path: list[object], *, token: Token | None, default: object = None) -> object:
        self.spend_on(*path[1:])
        value: object = self.scope
        try:
            for key in path:
                value = _member(value, key)
            # Reading a whole `forloop` would advance it.
            if type(value) not in (ForLoop, Undefined):
                return value
        except (KeyError, IndexError):
            pass
        # From the source, since a computed key is run data.
        typed = token and _PATH.match(token.source, token.start_index)
        name = excerpt(typed.group()) if typed else "A name"
        raise UndefinedError(f"{name} is undefined. If it may be missing, add `| default: …`.")


def _member(value: Any, key: Any) -> Any:
    if isinstance(value, dict | Mapping):
        # JSON keys are text, so `prices[7]` means "7".
        if isinstance(key, str) or type(key) is int:
            return value[str(key)]
    elif isinstance(value, list | tuple):
        if type(key) is int:
            return value[key]
        if key in ("first", "last"):
            return value[0 if key == "first" else -1]
    # Not on objects: a missing `input.size` must not become the number of keys.
    if key == "size" and isinstance(value, list | tuple | str):
        return len(value)
    raise KeyError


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
    if not isinstance(value, str):
        return "" if value is None else to_json(as_json(value, scope))
    scope.spend_on(value)
    return value


def suggestion(name: str, known: Iterable[str]) -> str:
    nearest = get_close_matches(name[:60], list(known), n=1)
    return f" Did you mean `{nearest[0]}`?" if nearest else ""


def excerpt(source: str) -> str:
    text = " ".join(source.split())
    return f"`{text}`" if len(text) <= 100 else f"`{text[:100]}…`"


def same(left: Json, right: Json) -> bool:
    """Python's ==, except that true is not 1."""
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def equal(left: Json, right: Json) -> bool:
    if left is not None and right is not None:
        _require_alike(left, right)
    return same(left, right)


def require_ordered(left: Any, right: Any) -> None:
    _require_alike(left, right)
    if kind_of(left) not in ("text", "a number"):
        raise TemplateError(f"Only numbers and text have an order, but got {kind_of(left)}.")


def _require_alike(left: Any, right: Any) -> None:
    kinds = kind_of(left), kind_of(right)
    if kinds[0] != kinds[1]:
        advice = " `| plus: 0` makes text a number." if set(kinds) == {"text", "a number"} else ""
        raise TemplateError(f"Can't compare {kinds[0]} with {kinds[1]}.{advice}")
