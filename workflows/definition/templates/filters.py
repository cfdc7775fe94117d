"""The filters that a template may use, with the types that they take.

Liquid's number and list filters are left out: they read bad input as 0, divide whole numbers
without the fraction, and flatten nested lists.
"""

import html
import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Context, Decimal
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

from liquid.builtin.expressions.arguments import KeywordArgument
from liquid.builtin.expressions.filtered import Filter
from liquid.builtin.expressions.logical import is_truthy
from liquid.builtin.filters import string as liquid
from liquid.exceptions import LiquidError

from workflows.definition.templates.escaping import ESCAPERS, concatenate, marked, parts_of
from workflows.definition.templates.runtime import (
    Scope,
    TemplateError,
    as_json,
    as_text,
    check_size,
    equal,
    excerpt,
    kind_of,
    require_ordered,
    suggestion,
)
from workflows.definition.timing import parse_zone
from workflows.definition.values import Json, to_json
from workflows.errors import InvalidError

Reader: TypeAlias = Callable[[Any, Scope], Any]

_CALL_COST = 5
_MAX_DIGITS = 30
# Its own context: a host program may have changed the thread's.
_EXACT = Context(prec=3 * _MAX_DIGITS, rounding=ROUND_HALF_UP)
_NUMERIC = re.compile(r"\s*+[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d{1,3})?\s*+", re.ASCII)
_DATE_FORMAT = re.compile(r"(?:[^%\0]|%-?[aAbBdeFGHIjmMpSTuVwyYzZ%]){0,200}+")
_MISSING: Any = object()


class _Signature(NamedTuple):
    """`readers` check and convert the input, then each argument; the last few are `optional`."""

    function: Callable[..., Any]
    readers: tuple[Reader, ...]
    optional: int = 0


def check_filter(step: Filter) -> None:
    name = step.name
    if name not in FILTERS and name != "default":
        raise TemplateError(f"There is no filter `{name}`.{suggestion(name, FILTERS)}")
    _, readers, optional = FILTERS.get(name, (None, (as_json, as_json), 0))
    most = len(readers) - 1
    is_named = any(isinstance(argument, KeywordArgument) for argument in step.args)
    if is_named or not most - optional <= len(step.args) <= most:
        count = f"{most - optional} to {most}" if optional else most
        raise TemplateError(f"`{name}` takes {count} argument{'s' * (count != 1)}, without names.")


def apply_filter(name: str, values: list[Any], scope: Scope) -> Any:
    function, readers, _ = FILTERS[name]
    arguments = [read(value, scope) for read, value in zip(readers, values, strict=False)]
    try:
        result = function(*arguments)
    except (LiquidError, ArithmeticError, ValueError, OSError):
        raise TemplateError(f"`{name}` can't work with this value.") from None
    if isinstance(result, str):
        check_size(len(result))
        scope.spend_on(result)
    scope.spend(_CALL_COST + (len(result) if isinstance(result, list) else 0))
    if isinstance(result, Decimal):
        return int(result) if _bounded(result) == result.to_integral_value() else float(result)
    return result


def _bounded(number: Decimal) -> Decimal:
    if number and number.adjusted() >= _MAX_DIGITS:
        raise TemplateError(f"A number is over the limit of {_MAX_DIGITS} digits.")
    return number


def _number(value: Any, scope: Scope | None = None) -> Decimal:
    kind = kind_of(value)
    if kind == "a number" or (
        kind == "text" and len(value) <= _EXACT.prec and _NUMERIC.fullmatch(value)
    ):
        return _bounded(Decimal(str(value)))
    raise TemplateError(f"A number is needed, but got {kind}.")


def whole_number(value: Any, scope: Scope) -> int:
    if (number := _number(value)) != int(number):
        raise TemplateError("A whole number is needed, but got a fraction.")
    return int(number)


def _one_of(*kinds: str) -> Reader:
    def read(value: Any, scope: Scope) -> Any:
        if kind_of(value) not in kinds:
            raise TemplateError(f"Expected {' or '.join(kinds)}, but got {kind_of(value)}.")
        scope.spend_on(value)
        return value

    return read


def _items(value: Any, scope: Scope) -> Json:
    scope.spend(2 * len(_list(value, scope)))
    return as_json(value, scope)


def _texts(value: Any, scope: Scope) -> list[str]:
    return [as_text(item, scope) for item in _items(value, scope)]


def _lines(value: Any, scope: Scope) -> list[str]:
    """Only the breaks become the author's; the text between them is escaped as before."""
    pieces: list[str] = []
    for text, origin in parts_of(as_text(value, scope)):
        scope.spend(2 * _CALL_COST * (1 + text.count("\n")))
        for line in re.split(r"\r?\n", text):
            pieces += marked(line, origin), marked("<br />\n", "author")
        pieces.pop()
    return pieces


def _divide(number: Decimal, divisor: Decimal) -> Decimal:
    if not divisor:
        raise TemplateError("Can't divide by zero.")
    return _EXACT.divide(number, divisor)


def _modulo(number: Decimal, divisor: Decimal) -> Decimal:
    times = _divide(number, divisor).to_integral_value(ROUND_FLOOR)
    return _EXACT.subtract(number, _EXACT.multiply(times, divisor))


def _round(number: Decimal, places: int = 0) -> Decimal:
    if abs(places) > _MAX_DIGITS:
        raise TemplateError(f"Can't round to more than {_MAX_DIGITS} places.")
    return _EXACT.plus(_EXACT.quantize(number, Decimal(f"1e{-places}")))


def _fixed(number: Decimal, places: int = 2) -> str:
    return f"{_round(number, places):f}"


def _replace(text: str, old: str, new: str = "") -> Any:
    check_size(len(text) + text.count(old) * (len(new) - len(old)))
    return liquid.replace(text, old, new)


def _join(texts: list[str], separator: str = " ") -> str:
    return concatenate([piece for text in texts for piece in (separator, text)][1:])


def _date(value: Any, pattern: str, zone: str = "") -> str:
    if not _DATE_FORMAT.fullmatch(pattern):
        raise TemplateError("The date format is too long or has an unknown % code.")
    if isinstance(value, str):
        moment = datetime.now(UTC) if value == "now" else datetime.fromisoformat(value)
    else:
        moment = datetime.fromtimestamp(value, UTC)
    try:
        shown_in = parse_zone(zone) if zone else moment.tzinfo or UTC
    except InvalidError:
        raise TemplateError("The time zone is unknown. Write one like Europe/Berlin.") from None
    return moment.replace(tzinfo=moment.tzinfo or shown_in).astimezone(shown_in).strftime(pattern)


def _pluck(items: list[Json], path: str | None = None, fallback: Json = _MISSING) -> list[Json]:
    keys = [] if path is None else path.split(".")
    values = []
    for index, value in enumerate(items):
        try:
            values.append(reduce(dict.__getitem__, keys, value))
        except (KeyError, TypeError):
            if fallback is _MISSING:
                raise TemplateError(f"Item {index} has no {excerpt(path or '')}.") from None
            values.append(fallback)
    return values


def _where(items: list[Json], path: str, wanted: Json = _MISSING, keep: bool = True) -> list[Json]:
    return [
        item
        for item, value in zip(items, _pluck(items, path, None), strict=True)
        if keep == (is_truthy(value) if wanted is _MISSING else equal(value, wanted))
    ]


def _sort(items: list[Json], path: str | None = None) -> list[Json]:
    values = _pluck(items, path)
    for value in values:
        require_ordered(values[0], value)
    return [items[index] for index in sorted(range(len(items)), key=values.__getitem__)]


def _uniq(items: list[Json]) -> list[Json]:
    whole = (int(item) if isinstance(item, float) and item.is_integer() else item for item in items)
    return list({json.dumps(item, sort_keys=True): item for item in whole}.values())


def _sum(items: list[Json], path: str | None = None) -> Decimal:
    return reduce(_EXACT.add, map(_number, _pluck(items, path)), Decimal(0))


_list = _one_of("a list")
_sequence = _one_of("a list", "text")
_TEXT = (as_text,)
_NUMBER = (_number,)
_MATCH = (_items, as_text, as_json)
_PLAIN = "capitalize downcase upcase strip lstrip rstrip url_decode base64_encode base64_decode"

FILTERS = {name: _Signature(getattr(liquid, name), _TEXT) for name in _PLAIN.split()} | {
    "append": _Signature(lambda text, end: concatenate([text, end]), _TEXT * 2),
    "prepend": _Signature(lambda text, start: concatenate([start, text]), _TEXT * 2),
    "strip_newlines": _Signature(lambda text: text.replace("\r", "").replace("\n", ""), _TEXT),
    "remove": _Signature(liquid.remove, _TEXT * 2),
    "remove_first": _Signature(liquid.remove_first, _TEXT * 2),
    "replace": _Signature(_replace, _TEXT * 3, 1),
    "replace_first": _Signature(liquid.replace_first, _TEXT * 3, 1),
    "truncate": _Signature(liquid.truncate, (as_text, whole_number, as_text), 2),
    "truncatewords": _Signature(liquid.truncatewords, (as_text, whole_number, as_text), 2),
    "split": _Signature(liquid.split, _TEXT * 2),
    "slice": _Signature(liquid.slice_, (_sequence, whole_number, whole_number), 1),
    "escape": _Signature(lambda text: marked(html.escape(text), "html"), _TEXT),
    "url_encode": _Signature(lambda text: marked(ESCAPERS["url"](text), "url"), _TEXT),
    "newline_to_br": _Signature(concatenate, (_lines,)),
    "json": _Signature(to_json, (as_json,)),
    "date": _Signature(_date, (_one_of("text", "a number"), as_text, as_text), 1),
    "plus": _Signature(_EXACT.add, _NUMBER * 2),
    "minus": _Signature(_EXACT.subtract, _NUMBER * 2),
    "times": _Signature(_EXACT.multiply, _NUMBER * 2),
    "divided_by": _Signature(_divide, _NUMBER * 2),
    "modulo": _Signature(_modulo, _NUMBER * 2),
    "abs": _Signature(_EXACT.abs, _NUMBER),
    "at_least": _Signature(max, _NUMBER * 2),
    "at_most": _Signature(min, _NUMBER * 2),
    "ceil": _Signature(lambda number: number.to_integral_value(ROUND_CEILING), _NUMBER),
    "floor": _Signature(lambda number: number.to_integral_value(ROUND_FLOOR), _NUMBER),
    "round": _Signature(_round, (_number, whole_number), 1),
    "fixed": _Signature(_fixed, (_number, whole_number), 1),
    "size": _Signature(len, (_one_of("a list", "text", "an object"),)),
    "first": _Signature(lambda items: items[0] if items else None, (_sequence,)),
    "last": _Signature(lambda items: items[-1] if items else None, (_sequence,)),
    "join": _Signature(_join, (_texts, as_text), 1),
    "concat": _Signature(lambda items, more: [*items, *more], (_list, _list)),
    "reverse": _Signature(lambda items: list(reversed(items)), (_list,)),
    "compact": _Signature(lambda items: [item for item in items if item is not None], (_items,)),
    "sort": _Signature(_sort, (_items, as_text), 1),
    "uniq": _Signature(_uniq, (_items,)),
    "sum": _Signature(_sum, (_items, as_text), 1),
    "map": _Signature(_pluck, _MATCH, 1),
    "pluck": _Signature(_pluck, _MATCH, 1),
    "where": _Signature(_where, _MATCH, 1),
    "reject": _Signature(partial(_where, keep=False), _MATCH, 1),
    "find": _Signature(lambda *given: next(iter(_where(*given)), None), _MATCH, 1),
}
