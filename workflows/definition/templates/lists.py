"""The list filters. They are given plain copies, and a key may be a dotted path."""

from typing import Any

from workflows.definition.templates.comparisons import equal, require_ordered
from workflows.definition.templates.runtime import TemplateError, excerpt
from workflows.definition.values import Json

_MISSING: Any = object()


def _dig(item: Json, keys: list[str], fallback: Json) -> Json:
    for key in keys:
        if not isinstance(item, dict) or key not in item:
            return fallback
        item = item[key]
    return item


def pluck(items: list[Json], path: str | None = None, fallback: Json = _MISSING) -> list[Json]:
    keys = [] if path is None else path.split(".")
    values = [_dig(item, keys, fallback) for item in items]
    if _MISSING in values:
        raise TemplateError(f"Item {values.index(_MISSING)} has no {excerpt(path or '')}.")
    return values


def _matches(items: list[Json], path: str, wanted: Json) -> list[tuple[Json, bool]]:
    return [
        (
            item,
            (value is not None and value is not False)
            if wanted is _MISSING
            else equal(value, wanted),
        )
        for item, value in zip(items, pluck(items, path, None), strict=True)
    ]


def where(items: list[Json], path: str, wanted: Json = _MISSING) -> list[Json]:
    return [item for item, matches in _matches(items, path, wanted) if matches]


def reject(items: list[Json], path: str, wanted: Json = _MISSING) -> list[Json]:
    return [item for item, matches in _matches(items, path, wanted) if not matches]


def find(items: list[Json], path: str, wanted: Json = _MISSING) -> Json:
    return next(iter(where(items, path, wanted)), None)


def compact(items: list[Json], path: str | None = None) -> list[Json]:
    values = pluck(items, path, None)
    return [item for item, value in zip(items, values, strict=True) if value is not None]


def sort(items: list[Json], path: str | None = None) -> list[Json]:
    values = pluck(items, path)
    for value in values:
        require_ordered(values[0], value)
    return [items[index] for index in sorted(range(len(items)), key=values.__getitem__)]


def uniq(items: list[Json], path: str | None = None) -> list[Json]:
    firsts: dict[str, Json] = {}
    for item, value in zip(items, pluck(items, path), strict=True):
        firsts.setdefault(_identity(value), item)
    return list(firsts.values())


def _identity(value: Json) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key!r}:{_identity(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_identity, value)) + "]"
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)
