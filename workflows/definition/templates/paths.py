"""Looks up `input.items[0].name`. Only keys and indexes are read, never attributes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workflows.definition.templates.runtime import Expression, Scope, UndefinedError, excerpt


@dataclass(frozen=True, slots=True)
class Path:
    text: str
    root: str
    segments: tuple[str | int | Expression, ...]

    def __call__(self, scope: Scope) -> Any:
        try:
            value = (scope.locals if self.root in scope.locals else scope.variables)[self.root]
            for segment in self.segments:
                value = _member(value, _computed(segment, scope) if callable(segment) else segment)
        except (KeyError, IndexError):
            raise UndefinedError(
                f"{excerpt(self.text)} is undefined. If it may be missing, add `| default: …`."
            ) from None
        return value


def _computed(segment: Expression, scope: Scope) -> Any:
    key = segment(scope)
    scope.spend_on_reading(key)
    return key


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


@dataclass(frozen=True, slots=True)
class Default:
    """`value | default: fallback`. The fallback is read only when it is needed."""

    value: Expression
    fallback: Expression

    def __call__(self, scope: Scope) -> Any:
        try:
            value = self.value(scope)
        except UndefinedError:
            if not isinstance(self.value, Path | Default):
                raise
            value = None
        return self.fallback(scope) if value is None else value
