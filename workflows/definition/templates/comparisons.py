"""Comparisons that fail on unlike types, where Liquid would quietly answer false."""

import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from workflows.definition.templates.runtime import (
    Scope,
    TemplateError,
    as_json,
    kind_of,
)
from workflows.definition.values import Json


def is_empty(value: Any, scope: Scope) -> bool:
    return kind_of(value) in ("text", "a list", "an object") and not value


def is_blank(value: Any, scope: Scope) -> bool:
    scope.spend_on_reading(value)
    return value is None or is_empty(value, scope) or (isinstance(value, str) and value.isspace())


def equal(left: Json, right: Json) -> bool:
    if left is None or right is None:
        return left is right
    _require_alike(left, right)
    return _same(left, right)


def require_ordered(left: Any, right: Any) -> None:
    _require_alike(left, right)
    if kind_of(left) not in ("text", "a number"):
        raise TemplateError(f"Only numbers and text have an order, but got {kind_of(left)}.")


def _same(left: Json, right: Json) -> bool:
    """Python's ==, except that true is not 1."""
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_same, left, right))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_same(left[key], right[key]) for key in left)
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def _require_alike(left: Any, right: Any) -> None:
    kinds = kind_of(left), kind_of(right)
    if kinds[0] != kinds[1]:
        is_numeric_text = set(kinds) == {"text", "a number"}
        advice = " `| plus: 0` turns numeric text into a number." if is_numeric_text else ""
        raise TemplateError(f"Can't compare {kinds[0]} with {kinds[1]}.{advice}")


def _equals(left: Any, right: Any, scope: Scope) -> bool:
    if left is None or right is None:
        return left is right
    return equal(as_json(left, scope), as_json(right, scope))


def _in_order(test: Callable[[Any, Any], bool], left: Any, right: Any, scope: Scope) -> bool:
    require_ordered(left, right)
    scope.spend_on_reading(left)
    return test(left, right)


def _contains(whole: Any, part: Any, scope: Scope) -> bool:
    if isinstance(whole, list | tuple):
        items, wanted = as_json(whole, scope), as_json(part, scope)
        # A match counts wherever it stands; only a miss can be due to unlike types.
        return any(_same(item, wanted) for item in items) or any(
            equal(item, wanted) for item in items
        )
    if not isinstance(whole, str | Mapping) or not isinstance(part, str):
        raise TemplateError(f"Can't look for {kind_of(part)} in {kind_of(whole)}.")
    scope.spend_on_reading(whole)
    scope.spend_on_reading(part)
    return part in whole


COMPARISONS: dict[str, Callable[[Any, Any, Scope], bool]] = {
    "==": _equals,
    "!=": lambda left, right, scope: not _equals(left, right, scope),
    "<": partial(_in_order, operator.lt),
    "<=": partial(_in_order, operator.le),
    ">": partial(_in_order, operator.gt),
    ">=": partial(_in_order, operator.ge),
    "contains": _contains,
}
COMPARISONS["<>"] = COMPARISONS["!="]
