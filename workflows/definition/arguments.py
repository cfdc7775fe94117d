"""Converts a Python step's arguments from JSON data to the types that it declares."""

import inspect
import sys
from collections.abc import Callable, Mapping
from copy import deepcopy
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import SimpleNamespace
from typing import Any, get_type_hints
from uuid import UUID

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from workflows.definition.error_messages import field_name, quoted
from workflows.definition.timestamps import read_time
from workflows.definition.values import Json, to_json
from workflows.errors import InvalidError

# `extra` keeps a TypedDict from dropping the keys that it doesn't name.
_CONFIG = ConfigDict(coerce_numbers_to_str=True, extra="allow")
# A module may import these only under TYPE_CHECKING.
_COMMON_TYPES = {each.__name__: each for each in (Decimal, UUID, date, datetime, time, timedelta)}


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Read a function's signature, even if its annotations use names that are not defined yet."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


class Arguments:
    """The converters for one function's parameters."""

    def __init__(self, function: Callable[..., Any], signature: inspect.Signature) -> None:
        module = sys.modules.get(getattr(inspect.unwrap(function), "__module__", ""))
        names = _COMMON_TYPES | (vars(module) if module else {})
        self._named: dict[str, TypeAdapter[Any] | None] = {}
        self._others: TypeAdapter[Any] | None = None
        for parameter in list(signature.parameters.values())[1:]:
            if parameter.kind is parameter.VAR_KEYWORD:
                self._others = _adapter(parameter, names)
            elif parameter.kind is not parameter.VAR_POSITIONAL:
                self._named[parameter.name] = _adapter(parameter, names)

    def convert(self, args: Mapping[str, Json]) -> dict[str, Any]:
        """Convert each argument, or raise `invalid_arguments` for the first that doesn't fit."""
        return {name: self._convert(name, value) for name, value in args.items()}

    def _convert(self, name: str, value: Json) -> Any:
        adapter = self._named.get(name, self._others)
        if adapter is None:
            return value
        try:
            # From JSON text, so that a strict model too takes its Decimals and times as text.
            return adapter.validate_json(to_json([value]))[0]
        except ValidationError as error:
            first = error.errors()[0]
            if (respelt := _with_iso_times(value, error)) != value:
                return self._convert(name, respelt)
            place = field_name((name, *first["loc"][1:]))
            message = f"The argument {place} is {quoted(first['input'])}. {first['msg']}."
            raise InvalidError("invalid_arguments", message) from None


def _with_iso_times(value: Json, error: ValidationError) -> Json:
    """Rewrite in ISO 8601 the times that pydantic could not read, and EzFlow can."""
    holder = [deepcopy(value)]
    for each in error.errors():
        text = each["input"]
        is_time = each["type"].startswith(("date_", "datetime_")) and isinstance(text, str)
        if not (is_time and (moment := read_time(text))):
            continue
        parent: Json = holder
        key: str | int = 0
        for part in each["loc"][1:]:
            # A location also names the members of unions, which are no keys.
            inner = parent[key]
            if part in inner if isinstance(inner, dict) else isinstance(part, int):
                parent, key = inner, part
        if parent[key] == text:
            parent[key] = moment.isoformat()
    return holder[0]


def _adapter(parameter: inspect.Parameter, names: dict[str, Any]) -> TypeAdapter[Any] | None:
    """Build a converter, or return None if there is no annotation that pydantic can use."""
    if parameter.annotation is parameter.empty:
        return None
    holder = SimpleNamespace(__annotations__={"value": parameter.annotation})
    try:
        declared: Any = get_type_hints(holder, names, include_extras=True)["value"]
        if parameter.default is None:
            declared = declared | None
        # In a tuple, since pydantic takes no config for a bare model or dataclass.
        return TypeAdapter(tuple[declared], config=_CONFIG)
    except (NameError, AttributeError, SyntaxError, TypeError, PydanticUserError):
        return None
