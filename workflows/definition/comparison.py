"""The one comparison of values: numbers, times and durations by value, and other text as written.

Messages name the kinds of the values, and never quote them: they are run data.
"""

import re
from collections.abc import Hashable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from workflows.definition.numbers import read_number
from workflows.definition.times import read_duration
from workflows.definition.timestamps import MAX_TIME_LENGTH, read_time
from workflows.definition.values import Json
from workflows.errors import InvalidError

NUMBER = "a number"
TEXT = "text"
_INSTANT = "a time"
_LOCAL_TIME = "a time with no offset"
_DURATION = "a duration"

_NUMBER_WITH_COMMAS = re.compile(r"\s*+[-+]?\d[\d.]*+,[\d.,]++\s*+", re.ASCII)
# Such as $500, 500 EUR, 5% or 5 000.
_AMOUNT = re.compile(r"\s*+-?[$€£¥]?\s?-?\d[\d.,'\s]*+(?:[$€£¥%]|[A-Z]{3})?\s*+")


class ComparisonError(InvalidError):
    def __init__(self, message: str) -> None:
        super().__init__("invalid_value", message)


class AsText(str):
    """Text that the author chose to compare as it is written, with the filter `as_text`."""


class AsValue(str):
    """Text that the author chose to compare by its value, with the filter `as_value`."""


class Reading(NamedTuple):
    """What a scalar stands for. Readings of one kind have an order."""

    kind: str
    value: Any


def read_value(value: object) -> Reading | None:
    """Read a number or text as a number, time, duration or plain text. None for other types."""
    if isinstance(value, Fraction) or type(value) is int:
        return Reading(NUMBER, value)
    if (number := read_number(value)) is not None:
        return Reading(NUMBER, number)
    if not isinstance(value, str):
        return None
    if len(value) > MAX_TIME_LENGTH:
        return Reading(TEXT, value)
    if moment := read_time(value):
        return Reading(_INSTANT if moment.tzinfo else _LOCAL_TIME, moment)
    try:
        # A negative `timedelta` from Python has a sign.
        if duration := read_duration(value.removeprefix("-")):
            return Reading(_DURATION, -duration.nominal if value[0] == "-" else duration.nominal)
    except OverflowError:
        raise ComparisonError("A duration is too long to compare.") from None
    return Reading(TEXT, value)


def same_value(left: object, right: object) -> bool:
    """Tell whether both are one number, time, duration or text, however each is written."""
    reading = read_value(left)
    return reading is not None and reading == read_value(right)


def order_keys(values: Sequence[object]) -> list[Any]:
    """Return what to order the values by. Raises `ComparisonError` unless they are of one kind."""
    if any(isinstance(value, AsText) for value in values):
        readings = [Reading(TEXT, v) if isinstance(v, str) else read_value(v) for v in values]
    else:
        readings = list(map(_read_for_ordering, values))
    known = [reading for reading in readings if reading]
    if len(known) < len(readings):
        raise ComparisonError("Only numbers and text have an order.")
    for reading in known:
        if reading.kind != known[0].kind:
            raise _unlike_kinds(known[0].kind, reading.kind, values)
    if len(values) > 1 and known[0].kind == TEXT and all(map(_is_amount, values)):
        raise ComparisonError(
            "Can't order amounts that are written with a currency, a percent sign or spaces. Take "
            'those out, as in `| remove: " EUR"`, or add `| as_text`.'
        )
    return [reading.value for reading in known]


def _is_amount(value: object) -> bool:
    """Tell whether text holds a number with a unit or with grouped digits."""
    if not isinstance(value, str) or isinstance(value, AsText):
        return False
    return bool(_AMOUNT.fullmatch(value)) and bool(value.strip().strip("-0123456789."))


def _read_for_ordering(value: object) -> Reading | None:
    if isinstance(value, str) and _NUMBER_WITH_COMMAS.fullmatch(value):
        raise ComparisonError(
            "Can't order a number that is written with a comma, which countries read differently. "
            'Take it out with `| remove: ","` or `| replace: ",", "."`, or add `| as_text`.'
        )
    return read_value(value)


def _unlike_kinds(first: str, second: str, values: Sequence[object]) -> ComparisonError:
    advice = ""
    if {first, second} == {_INSTANT, _LOCAL_TIME}:
        advice = ' Give the time its zone with `| date: "%FT%T%z", "Europe/Berlin"`.'
    elif all(isinstance(value, str) for value in values):
        advice = " To compare them as they are written, add `| as_text`."
    return ComparisonError(f"Can't compare {first} with {second}.{advice}")


def same(left: Json, right: Json) -> bool:
    """Tell whether two values are equal. Those of unlike types are not, and true is not 1.

    Raises `ComparisonError` if the answer hangs on two texts that differ but have one value:
    `1.10` and `1.1` are one amount, and two versions.
    """
    return _have_one_value(left, right) and _same_despite_spelling(left, right)


def _have_one_value(left: Json, right: Json) -> bool:
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_have_one_value, left, right))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_have_one_value(left[k], right[k]) for k in left)
    return (type(left) is type(right) and left == right) or same_value(left, right)


def unique(items: Sequence[Json]) -> list[Json]:
    """Drop each item that is the `same` as an earlier one."""
    kept = []
    spellings: set[Hashable] = set()
    firsts: dict[Hashable, Json] = {}
    for item in items:
        spelling, value = _identity(item, by_value=False), _identity(item, by_value=True)
        if spelling in spellings:
            continue
        spellings.add(spelling)
        if value not in firsts or not _same_despite_spelling(firsts[value], item):
            firsts.setdefault(value, item)
            kept.append(item)
    return kept


def _identity(value: Json, *, by_value: bool) -> Hashable:
    """Return a hashable form that is equal for equal values. Text is read only `by_value`."""
    if isinstance(value, list):
        return "list", tuple(_identity(item, by_value=by_value) for item in value)
    if isinstance(value, dict):
        return frozenset((key, _identity(item, by_value=by_value)) for key, item in value.items())
    if value is None or isinstance(value, bool) or (isinstance(value, str) and not by_value):
        return value
    return read_value(value)


def _same_despite_spelling(left: Json, right: Json) -> bool:
    """Decide for two values that are known to have one value."""
    if isinstance(left, list):
        return all(map(_same_despite_spelling, left, right))
    if isinstance(left, dict):
        return all(_same_despite_spelling(item, right[key]) for key, item in left.items())
    if not (isinstance(left, str) and isinstance(right, str)) or left == right:
        return True
    if isinstance(left, AsText) or isinstance(right, AsText):
        return False
    if isinstance(left, AsValue) or isinstance(right, AsValue):
        return True
    raise ComparisonError(
        "Two texts are written differently but have one value, as 1.10 and 1.1 do. Add "
        "`| as_value` to count them as equal, or `| as_text` to tell them apart."
    )
