"""Every filter that a template may use, with the types that it takes."""

import html
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import Any, TypeAlias

from liquid.builtin.filters import string as liquid
from liquid.exceptions import LiquidError

from workflows.definition.templates import arithmetic, lists
from workflows.definition.templates.arithmetic import EXACT
from workflows.definition.templates.escaping import (
    ESCAPERS,
    Traced,
    concatenate,
    marked,
    parts_of,
)
from workflows.definition.templates.runtime import (
    MAX_ITEMS,
    Scope,
    TemplateError,
    as_json,
    as_text,
    check_size,
    kind_of,
)
from workflows.definition.timing import parse_zone
from workflows.definition.values import Json, to_json
from workflows.errors import InvalidError

Reader: TypeAlias = Callable[[Any, Scope], Any]

_CALL_COST = 5
# Copying is so cheap that text can be built up by `append` over 10,000 items.
_COPIED_A_UNIT = 1024
_PARTS_A_UNIT = 128
_DATE_FORMAT = re.compile(r"(?:[^%\0]|%-?[aAbBdeFGHIjmMpSTuVwyYzZ%])*+")


@dataclass(frozen=True)
class Filter:
    """`readers` check and convert the input, then each argument; the last few are `optional`."""

    function: Callable[..., Any]
    readers: tuple[Reader, ...]
    optional: int = 0

    def apply(self, name: str, values: list[Any], scope: Scope) -> Any:
        arguments = [read(value, scope) for read, value in zip(self.readers, values, strict=False)]
        try:
            result = self.function(*arguments)
        except (LiquidError, ArithmeticError, ValueError, OSError):
            raise TemplateError(f"`{name}` can't work with this value.") from None
        scope.spend(_CALL_COST + _cost_of_keeping(result))
        return arithmetic.from_decimal(result) if isinstance(result, Decimal) else result


def _cost_of_keeping(result: Any) -> int:
    if isinstance(result, str):
        check_size(len(result))
        return len(result) // _COPIED_A_UNIT + len(parts_of(result)) // _PARTS_A_UNIT
    if isinstance(result, list):
        _check_length(len(result))
        return len(result)
    return 0


def _check_length(length: int) -> None:
    if length > MAX_ITEMS:
        raise TemplateError(f"A list is over the limit of {MAX_ITEMS:,} items.")


def _text(value: Any, scope: Scope) -> str:
    text = as_text(value, scope)
    scope.spend_on_reading(text)
    return text


def _lines(value: Any, scope: Scope) -> str:
    text = _text(value, scope)
    scope.spend(_CALL_COST * (text.count("\n") + len(parts_of(text))))
    return text


def _date_format(value: Any, scope: Scope) -> str:
    text = as_text(value, scope)
    scope.spend(len(text))
    if not _DATE_FORMAT.fullmatch(text):
        raise TemplateError("The date format has an unknown % code. Write one like %Y-%m-%d %H:%M.")
    return text


def _number(value: Any, scope: Scope) -> Decimal:
    return arithmetic.to_decimal(value)


def whole_number(value: Any, scope: Scope) -> int:
    number = arithmetic.from_decimal(arithmetic.to_decimal(value))
    if not isinstance(number, int):
        raise TemplateError("A whole number is needed, but got a fraction.")
    return number


def _one_of(*kinds: str) -> Reader:
    def read(value: Any, scope: Scope) -> Any:
        if kind_of(value) not in kinds:
            needed = " or ".join(kinds).capitalize()
            raise TemplateError(f"{needed} is needed, but got {kind_of(value)}.")
        return value

    return read


_list = _one_of("a list")
_sequence = _one_of("a list", "text")


def _items(value: Any, scope: Scope) -> Json:
    items = as_json(_list(value, scope), scope)
    scope.spend(2 * len(items))
    return items


def _texts(value: Any, scope: Scope) -> list[str]:
    return [as_text(item, scope) for item in _items(value, scope)]


def _sliceable(value: Any, scope: Scope) -> Any:
    return value if isinstance(value, list | tuple) else _text(value, scope)


def _replace(text: str, old: str, new: str = "") -> str:
    check_size(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def _split(text: str, separator: str) -> list[str]:
    _check_length(text.count(separator))
    if separator == " ":
        return text.split()
    return text.split(separator) if text and separator else list(text)


def _join(texts: list[str], separator: str = " ") -> str:
    _check_length(len(texts) * len(parts_of(separator)))
    return concatenate([piece for text in texts for piece in (separator, text)][1:])


def _slice(sequence: Sequence[Any], start: int, length: int = 1) -> Sequence[Any]:
    start = max(start + len(sequence), 0) if start < 0 else start
    return sequence[start : start + max(length, 0)]


def _escape(text: str) -> Traced:
    return marked(html.escape(text), "html")


def _newline_to_br(text: str) -> str:
    """Only the breaks become the author's; the text between them is escaped as before."""
    parts = []
    for piece, origin in parts_of(text):
        for line in re.split(r"\r?\n", piece):
            parts += [(line, origin), ("<br />\n", "author")]
        parts.pop()
    return Traced("".join(piece for piece, _ in parts), parts)


def _date(value: Any, pattern: str, zone: str = "") -> str:
    if value == "now":
        moment = datetime.now(UTC)
    elif isinstance(value, str):
        moment = datetime.fromisoformat(value)
    else:
        moment = datetime.fromtimestamp(value, UTC)
    try:
        shown_in = parse_zone(zone) if zone else moment.tzinfo or UTC
    except InvalidError as error:
        raise TemplateError(error.message) from None
    return moment.replace(tzinfo=moment.tzinfo or shown_in).astimezone(shown_in).strftime(pattern)


_TEXT = (_text,)
_NUMBER = (_number,)
_MATCH = (_items, _text, as_json)

FILTERS: Mapping[str, Filter] = {
    "append": Filter(lambda text, end: concatenate([text, end]), (as_text, as_text)),
    "prepend": Filter(lambda text, start: concatenate([start, text]), (as_text, as_text)),
    "capitalize": Filter(liquid.capitalize, _TEXT),
    "downcase": Filter(liquid.downcase, _TEXT),
    "upcase": Filter(liquid.upcase, _TEXT),
    "strip": Filter(liquid.strip, _TEXT),
    "lstrip": Filter(liquid.lstrip, _TEXT),
    "rstrip": Filter(liquid.rstrip, _TEXT),
    "strip_newlines": Filter(lambda text: text.replace("\r", "").replace("\n", ""), _TEXT),
    "remove": Filter(liquid.remove, _TEXT * 2),
    "remove_first": Filter(liquid.remove_first, _TEXT * 2),
    "replace": Filter(_replace, _TEXT * 3, optional=1),
    "replace_first": Filter(liquid.replace_first, _TEXT * 3, optional=1),
    "truncate": Filter(liquid.truncate, (_text, whole_number, _text), optional=2),
    "truncatewords": Filter(liquid.truncatewords, (_text, whole_number, _text), optional=2),
    "split": Filter(_split, _TEXT * 2),
    "escape": Filter(_escape, _TEXT),
    "newline_to_br": Filter(_newline_to_br, (_lines,)),
    "url_encode": Filter(lambda text: marked(ESCAPERS["url"](text), "url"), _TEXT),
    "url_decode": Filter(liquid.url_decode, _TEXT),
    "base64_encode": Filter(liquid.base64_encode, _TEXT),
    "base64_decode": Filter(liquid.base64_decode, _TEXT),
    "json": Filter(to_json, (as_json,)),
    "date": Filter(_date, (_one_of("text", "a number"), _date_format, _text), optional=1),
    "plus": Filter(EXACT.add, _NUMBER * 2),
    "minus": Filter(EXACT.subtract, _NUMBER * 2),
    "times": Filter(EXACT.multiply, _NUMBER * 2),
    "divided_by": Filter(arithmetic.divide, _NUMBER * 2),
    "modulo": Filter(arithmetic.modulo, _NUMBER * 2),
    "abs": Filter(EXACT.abs, _NUMBER),
    "at_least": Filter(max, _NUMBER * 2),
    "at_most": Filter(min, _NUMBER * 2),
    "ceil": Filter(arithmetic.to_whole(ROUND_CEILING), _NUMBER),
    "floor": Filter(arithmetic.to_whole(ROUND_FLOOR), _NUMBER),
    "round": Filter(arithmetic.rounded, (_number, whole_number), optional=1),
    "fixed": Filter(arithmetic.fixed, (_number, whole_number), optional=1),
    "size": Filter(len, (_one_of("a list", "text", "an object"),)),
    "first": Filter(lambda items: items[0] if items else None, (_sequence,)),
    "last": Filter(lambda items: items[-1] if items else None, (_sequence,)),
    "slice": Filter(_slice, (_sliceable, whole_number, whole_number), optional=1),
    "join": Filter(_join, (_texts, _text), optional=1),
    "concat": Filter(lambda items, more: [*items, *more], (_list, _list)),
    "reverse": Filter(lambda items: list(reversed(items)), (_list,)),
    "compact": Filter(lists.compact, (_items, _text), optional=1),
    "sort": Filter(lists.sort, (_items, _text), optional=1),
    "uniq": Filter(lists.uniq, (_items, _text), optional=1),
    "sum": Filter(lambda *given: arithmetic.total(lists.pluck(*given)), (_items, _text), 1),
    "map": Filter(lists.pluck, _MATCH, optional=1),
    "pluck": Filter(lists.pluck, _MATCH, optional=1),
    "where": Filter(lists.where, _MATCH, optional=1),
    "reject": Filter(lists.reject, _MATCH, optional=1),
    "find": Filter(lists.find, _MATCH, optional=1),
}
