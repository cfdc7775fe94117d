"""Decimal arithmetic, so that 0.1 plus 0.2 is 0.3."""

import re
from collections.abc import Callable, Iterable
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import reduce
from typing import Any

from workflows.definition.templates.runtime import TemplateError, kind_of

_MAX_DIGITS = 30
_NUMERIC = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")

# Its own context: a host program may have changed the thread's.
EXACT = Context(prec=3 * _MAX_DIGITS, rounding=ROUND_HALF_UP)


def to_decimal(value: Any) -> Decimal:
    kind = kind_of(value)
    if kind == "a number":
        return _bounded(Decimal(repr(value)))
    if kind == "text" and len(value) <= EXACT.prec and _NUMERIC.fullmatch(value.strip()):
        return _bounded(Decimal(value.strip()))
    got = "text that isn't one" if kind == "text" else kind
    raise TemplateError(f"A number is needed, but got {got}.")


def from_decimal(number: Decimal) -> int | float:
    return int(number) if _bounded(number) == number.to_integral_value() else float(number)


def _bounded(number: Decimal) -> Decimal:
    if number and number.adjusted() >= _MAX_DIGITS:
        raise TemplateError(f"A number is over the limit of {_MAX_DIGITS} digits.")
    return number


def _nonzero(divisor: Decimal) -> Decimal:
    if not divisor:
        raise TemplateError("Can't divide by zero.")
    return divisor


def divide(number: Decimal, divisor: Decimal) -> Decimal:
    return EXACT.divide(number, _nonzero(divisor))


def modulo(number: Decimal, divisor: Decimal) -> Decimal:
    """Takes the divisor's sign, as in Liquid."""
    rest = EXACT.remainder(number, _nonzero(divisor))
    return EXACT.add(rest, divisor) if rest and (rest < 0) != (divisor < 0) else rest


def rounded(number: Decimal, places: int = 0) -> Decimal:
    if abs(places) > _MAX_DIGITS:
        raise TemplateError(f"Can't round to more than {_MAX_DIGITS} places.")
    return EXACT.plus(EXACT.quantize(number, Decimal(f"1e{-places}")))


def fixed(number: Decimal, places: int = 2) -> str:
    return f"{rounded(number, places):f}"


def to_whole(rounding: str) -> Callable[[Decimal], Decimal]:
    return lambda number: number.to_integral_value(rounding)


def total(values: Iterable[Any]) -> Decimal:
    return reduce(EXACT.add, map(to_decimal, values), Decimal(0))
