"""The filters that a template may use, with the types that they take.

Liquid's number and list filters are left out: they read bad input as 0, divide whole numbers
without the fraction, and flatten nested lists.
"""

import html
import math
import operator
import re
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

from liquid.builtin.expressions.arguments import KeywordArgument
from liquid.builtin.expressions.filtered import Filter
from liquid.builtin.filters import string as liquid
from liquid.exceptions import LiquidError

from workflows.definition.comparison import AsText, AsValue, unique
from workflows.definition.error_messages import suggestion
from workflows.definition.templates import arithmetic
from workflows.definition.templates.arithmetic import as_number, whole_number
from workflows.definition.templates.escaping import (
    ESCAPERS,
    carry_gaps,
    concatenate,
    marked,
    parts_of,
)
from workflows.definition.templates.runtime import (
    Scope,
    TemplateError,
    as_comparable,
    as_json,
    as_text,
    check_size,
    copy_of,
    equal,
    excerpt,
    is_true,
    kind_of,
    ordered_by,
)
from workflows.definition.times import parse_zone
from workflows.definition.timestamps import TimeError, to_datetime
from workflows.definition.values import Json, to_text
from workflows.errors import InvalidError

Reader: TypeAlias = Callable[[Any, Scope], Any]

_CALL_COST = 5
_SPACE = marked(" ", "filter")
_DATE_FORMAT = re.compile(r"(?:[^%\0]|%-?[aAbBdeFGHIjmMpSTuVwyYzZ%]){0,200}+")
_MISSING: Any = object()


class _Signature(NamedTuple):
    """`readers` check and convert the input, then each argument; the last few are `optional`."""

    function: Callable[..., Any]
    readers: tuple[Reader, ...]
    optional: int = 0


def check_filter(step: Filter) -> None:
    name = step.name
    if name not in FILTER_NAMES:
        raise TemplateError(f"There is no filter `{name}`.{suggestion(name, FILTER_NAMES)}")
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
    if isinstance(result, Fraction):
        return result.numerator if arithmetic.bounded(result).denominator == 1 else result
    if isinstance(result, str) and scope.content in ("value", "key"):
        return carry_gaps(result, arguments)
    return result


def _one_of(*kinds: str) -> Reader:
    def read(value: Any, scope: Scope) -> Any:
        if kind_of(value) not in kinds:
            raise TemplateError(f"Expected {' or '.join(kinds)}, but got {kind_of(value)}.")
        scope.spend_on(value)
        return value

    return read


def _items(value: Any, scope: Scope) -> Json:
    scope.spend(2 * len(_list(value, scope)))
    return as_comparable(value, scope)


def _marking_reader(mark: type[str]) -> Reader:
    """Make a reader that says how each text within a value is to be compared."""
    return lambda value, scope: copy_of(
        value, scope, lambda scalar: mark(scalar) if isinstance(scalar, str) else scalar
    )


def _texts(value: Any, scope: Scope) -> list[str]:
    return [as_text(item, scope) for item in _items(value, scope)]


def _lines(value: Any, scope: Scope) -> list[str]:
    """Mark only the line breaks as the author's, so the text between them is still escaped."""
    pieces: list[str] = []
    for text, origin in parts_of(as_text(value, scope)):
        scope.spend(2 * _CALL_COST * (1 + text.count("\n")))
        for line in re.split(r"\r?\n", text):
            pieces += marked(line, origin), marked("<br />\n", "author")
        pieces.pop()
    return pieces


def _replace(text: str, old: str, new: str = "") -> Any:
    check_size(len(text) + text.count(old) * (len(new) - len(old)))
    return liquid.replace(text, old, new)


def _join(texts: list[str], separator: str = _SPACE) -> str:
    return concatenate([piece for text in texts for piece in (separator, text)][1:])


def _date(value: Any, pattern: str, zone: str = "") -> str:
    if not _DATE_FORMAT.fullmatch(pattern):
        raise TemplateError("The date format is too long or has an unknown % code.")
    moment = _moment(value)
    try:
        shown_in = parse_zone(zone) if zone else moment.tzinfo or UTC
    except InvalidError:
        raise TemplateError("The time zone is unknown. Write one like Europe/Berlin.") from None
    return moment.replace(tzinfo=moment.tzinfo or shown_in).astimezone(shown_in).strftime(pattern)


# What "now" means. Definitions need no Django, so the app puts the database's clock here.
current_time: Callable[[], datetime] = partial(datetime.now, UTC)


def _moment(value: Any) -> datetime:
    if value == "now":
        return current_time()
    if isinstance(value, Fraction):
        value = Decimal(value.numerator) / value.denominator
    try:
        return to_datetime(value, surely_a_time=True)
    except TimeError as error:
        raise TemplateError(f"`date` can't work with this value, which {error}.") from None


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
        if keep == (is_true(value) if wanted is _MISSING else equal(value, wanted))
    ]


def _sort(items: list[Json], path: str | None = None) -> list[Json]:
    keys = ordered_by(_pluck(items, path))
    return [items[index] for index in sorted(range(len(items)), key=keys.__getitem__)]


def _sum(items: list[Json], path: str | None = None) -> Fraction:
    return sum(map(as_number, _pluck(items, path)), Fraction(0))


_list = _one_of("a list")
_sequence = _one_of("a list", "text")
_TEXT = (as_text,)
_NUMBER = (as_number,)
_ORDERED = (_one_of("a number", "text"),)
_MATCH = (_items, as_text, as_comparable)
_SIMPLE_TEXT_FILTERS = (
    "capitalize downcase upcase strip lstrip rstrip url_decode base64_encode base64_decode"
)

FILTERS = {
    name: _Signature(getattr(liquid, name), _TEXT) for name in _SIMPLE_TEXT_FILTERS.split()
} | {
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
    "json": _Signature(to_text, (as_json,)),
    "as_text": _Signature(lambda value: value, (_marking_reader(AsText),)),
    "as_value": _Signature(lambda value: value, (_marking_reader(AsValue),)),
    "date": _Signature(_date, (_one_of("text", "a number"), as_text, as_text), 1),
    "plus": _Signature(operator.add, _NUMBER * 2),
    "minus": _Signature(operator.sub, _NUMBER * 2),
    "times": _Signature(operator.mul, _NUMBER * 2),
    "divided_by": _Signature(arithmetic.divide, _NUMBER * 2),
    "modulo": _Signature(arithmetic.modulo, _NUMBER * 2),
    "abs": _Signature(abs, _NUMBER),
    "at_least": _Signature(partial(arithmetic.clamp, max), _ORDERED * 2),
    "at_most": _Signature(partial(arithmetic.clamp, min), _ORDERED * 2),
    "ceil": _Signature(math.ceil, _NUMBER),
    "floor": _Signature(math.floor, _NUMBER),
    "round": _Signature(arithmetic.round_half_up, (as_number, whole_number), 1),
    "fixed": _Signature(arithmetic.fixed, (as_number, whole_number), 1),
    "size": _Signature(len, (_one_of("a list", "text", "an object"),)),
    "first": _Signature(lambda items: items[0] if items else None, (_sequence,)),
    "last": _Signature(lambda items: items[-1] if items else None, (_sequence,)),
    "join": _Signature(_join, (_texts, as_text), 1),
    "concat": _Signature(lambda items, more: [*items, *more], (_list, _list)),
    "reverse": _Signature(lambda items: list(reversed(items)), (_list,)),
    "compact": _Signature(lambda items: [item for item in items if item is not None], (_items,)),
    "sort": _Signature(_sort, (_items, as_text), 1),
    "uniq": _Signature(unique, (_items,)),
    "sum": _Signature(_sum, (_items, as_text), 1),
    "map": _Signature(_pluck, _MATCH, 1),
    "pluck": _Signature(_pluck, _MATCH, 1),
    "where": _Signature(_where, _MATCH, 1),
    "reject": _Signature(partial(_where, keep=False), _MATCH, 1),
    "find": _Signature(lambda *given: next(iter(_where(*given)), None), _MATCH, 1),
}
# `default` is no function, since it reads its fallback only when needed.
FILTER_NAMES = frozenset({*FILTERS, "default"})
