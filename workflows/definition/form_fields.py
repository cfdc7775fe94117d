"""Typed form fields: how they are declared, and how their values are read and shown.

A value comes in one of two ways. `read_typed` takes what a person typed on a page, and `read_data`
what a program sent. Both raise a `ValueError` that tells the sender what to do, in a `Phrase`.
"""

import re
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from typing import Annotated, ClassVar, Final, Literal, Self, TypeAlias

from pydantic import AfterValidator, Field, model_validator

from workflows.definition.error_messages import first_repeated, quoted
from workflows.definition.fields import (
    FreeText,
    Holds,
    Identifier,
    Integer,
    ListOf,
    Number,
    Schema,
    Templated,
    TemplatedJson,
    Text,
    checked_key_text,
    is_literal,
    scalar_as_text,
)
from workflows.definition.json_input import (
    check_json,
    compile_schema,
    read_json,
    shape_of,
    write_json,
)
from workflows.definition.number_input import (
    MAX_DIGITS,
    parse_decimal,
    parse_number,
    too_many_digits,
    unambiguous,
    write_number,
)
from workflows.definition.numbers import (
    canonical_number_text,
    number_as_data,
    number_text,
    read_number,
)
from workflows.definition.shapes import Shape
from workflows.definition.timestamps import read_date
from workflows.definition.values import Json, map_leaves
from workflows.translation import Phrase, gettext, join, localized

MAX_FIELDS = 20
MAX_OPTIONS = 100
MAX_TEXT_LENGTHS = {"text": 1000, "longtext": 5000}
MAX_MONEY_DIGITS = 24
DEFAULT_PLACES = 2

# No value was given. That is not None, which in a `json` field is the value null.
BLANK: Final = object()

# The page's form posts these too.
RESERVED_NAMES = ("comment", "decision", "fields", "csrfmiddlewaretoken")
_YES = ("true", "yes", "on", "1")
_NO = ("false", "no", "off", "0")

# Not a `Key`: the option 1.0 is shown as it is written.
OneLine: TypeAlias = Annotated[Text, AfterValidator(checked_key_text), Holds("value")]
_Options: TypeAlias = Annotated[
    ListOf[Templated[OneLine]], Field(min_length=1, max_length=MAX_OPTIONS)
]


class FormField(Schema):
    """A value that a person is asked for."""

    name: Identifier
    """Its key in the output. Anything but `comment`, `decision`, `fields` and
    `csrfmiddlewaretoken`."""
    label: Annotated[Templated[OneLine], FreeText] | None = None
    """By default, made from the name."""
    type: Literal["text", "longtext", "number", "money", "date", "boolean", "select", "json"] = (
        "text"
    )
    """A `text` has up to 1,000 characters, a `longtext` 5,000, and a `json` 16 KB. `money` is exact
    text, such as `"650.00"`, and a `date` is written `2027-01-31`."""
    required: Templated[bool] = False
    """It can't be left blank, and the request can't be approved in bulk."""
    default: TemplatedJson = None
    """Filled in on the page, and used when a POST leaves the field out."""
    options: Templated[_Options] | None = None
    """For a `select`. The value is text."""
    min: Templated[Number] | None = None
    """The least number or amount, or length of text."""
    max: Templated[Number] | None = None
    """The greatest number or amount, or length of text."""
    places: Templated[Annotated[Integer, Field(ge=0, le=8)]] | None = None
    """For `money`: its decimal places, 2 by default. An amount with more is refused."""
    json_schema: TemplatedJson = Field(None, alias="schema")
    """For `json`: a JSON Schema that the value must fit. A `$ref` must point inside it."""

    reserved_names: ClassVar[tuple[str, ...]] = RESERVED_NAMES

    @property
    def title(self) -> str:
        return self.label or self.name[0].upper() + self.name[1:].replace("_", " ")

    @property
    def is_text(self) -> bool:
        return self.type in MAX_TEXT_LENGTHS

    @property
    def is_numeric(self) -> bool:
        return self.type in ("number", "money")

    @property
    def takes_bounds(self) -> bool:
        return self.is_text or self.is_numeric

    @model_validator(mode="after")
    def _validate(self) -> Self:
        if self.name in self.reserved_names:
            raise ValueError(f"The page itself uses the name {quoted(self.name)}. Choose another.")
        if (self.type == "select") != (self.options is not None):
            raise ValueError('A field of the type "select" needs options, and no other takes any.')
        if not self.takes_bounds and (self.min, self.max) != (None, None):
            raise ValueError("Only text, numbers and money take a min or a max.")
        if self.places is not None and self.type != "money":
            raise ValueError('Only a field with "type: money" takes places.')
        if self.json_schema is not None and self.type != "json":
            raise ValueError('Only a field with "type: json" takes a schema.')
        if self.json_schema is not None and _has_no_template(self.json_schema):
            compile_schema(self.json_schema)
        limits = [self.min, self.max, self.options, self.places, self.json_schema]
        if _has_no_template([self.default, *limits]):
            self._check_bounds()
        return self

    def _check_bounds(self) -> None:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("Its min is above its max.")
        if self.is_text and (self.min or 0) > (limit := MAX_TEXT_LENGTHS[self.type]):
            raise ValueError(f"Its min is above the limit of {limit:,} characters.")
        try:
            self.initial_value()
        except ValueError as error:
            raise ValueError(f"Its default, {quoted(self.default)}, won't do. {error}") from None

    def as_json(self) -> dict[str, Json]:
        """Return the rendered field as data, from which `from_json` makes it again."""
        stored = dict(self)
        particular = {"places": stored.pop("places"), "schema": stored.pop("json_schema")}
        return stored | {key: value for key, value in particular.items() if value is not None}

    @classmethod
    def from_json(cls, stored: dict[str, Json]) -> "FormField":
        return cls.model_construct(**stored)

    def shape(self) -> Shape:
        """Describe its value, so that saving can check the templates that read it."""
        if self.type == "boolean":
            return Shape(choices=(True, False))
        if self.options and _has_no_template(self.options):
            return Shape(choices=tuple(self.options))
        return shape_of(self.json_schema)

    def initial_value(self) -> Json:
        """Read the default. It is data, so `1.250` is not read as if a person had typed it."""
        if self.default is None:
            return BLANK
        number = read_number(self.default) if self.is_numeric else None
        return self.read_data(self.default if number is None else number)

    def read_data(self, given: Json) -> Json:
        """Read a value that a program sent. It may be a `Decimal`."""
        if isinstance(given, Decimal) and not (self.is_numeric and given.is_finite()):
            given = number_text(given)
        if self.type == "json":
            check_json(given, self.json_schema)
            return given
        # With three places, a program's "1.250" is an amount just as we write it.
        is_ours = isinstance(given, str) and re.fullmatch(r"-?[0-9]+\.[0-9]{3}", given)
        return self.read_typed(Decimal(given) if is_ours and self.places == 3 else given)

    def read_typed(self, given: Json) -> Json:
        """Read what a page posted for this field. Returns `BLANK` if there is nothing."""
        if given is None or (isinstance(given, str) and not given.strip()):
            return BLANK
        if self.type == "json":
            return self.read_data(read_json(given) if isinstance(given, str) else given)
        if isinstance(given, list | dict):
            raise ValueError(gettext("Give one value."))
        if self.is_numeric:
            return self._money(given) if self.type == "money" else self._number(given)
        # A browser sends each line break as two characters.
        text = re.sub(r"\r\n?", "\n", scalar_as_text(given)).strip()
        if self.type == "boolean":
            return _boolean(text)
        if self.type == "date":
            return _date(text)
        return self._option(text) if self.type == "select" else self._text(text)

    def as_typed(self, value: Json) -> str:
        """Write a value for an input, so that `read_typed` reads it back."""
        if self.type == "boolean":
            return "yes" if value is True else "" if value is BLANK and self.required else "no"
        if value is BLANK:
            return ""
        if self.type == "json":
            return write_json(value)
        if self.is_numeric:
            return unambiguous(value) if self.type == "money" else write_number(value)
        return str(value)

    def as_shown(self, value: Json) -> str:
        """Write a value for reading, in the reader's language."""
        if self.type == "boolean":
            return gettext("Yes") if value else gettext("No")
        if self.type == "date":
            return localized(date.fromisoformat(value))
        if self.is_numeric:
            text = self._exact_text(value)
            # A whole number may be an id or a year, and "4,711" would be refused if typed back.
            is_whole = self.type != "money" and "." not in text
            return text if is_whole else localized(Decimal(text))
        return self.as_typed(value)

    def _exact_text(self, value: Json) -> str:
        return str(value) if self.type == "money" else canonical_number_text(value)

    def _number(self, given: str | float | Decimal) -> float:
        if isinstance(given, Decimal):
            given = number_as_data(given)
        number = parse_number(str(given)) if isinstance(given, str | bool) else given
        if abs(number) >= 10**MAX_DIGITS:
            raise too_many_digits(MAX_DIGITS)
        self._require_within_bounds(Decimal(str(number)))
        return number

    def _money(self, given: str | float | Decimal) -> str:
        amount = parse_decimal(str(given)) if isinstance(given, str | bool) else Decimal(str(given))
        places = DEFAULT_PLACES if self.places is None else self.places
        whole, _, part = canonical_number_text(amount).partition(".")
        if len(part) > places:
            raise ValueError(
                gettext("Too many decimal places. The limit is %(places)s.", places=places)
            )
        if len(whole.removeprefix("-")) + places > MAX_MONEY_DIGITS:
            raise too_many_digits(MAX_MONEY_DIGITS - places)
        self._require_within_bounds(amount)
        return f"{whole}.{part.ljust(places, '0')}" if places else whole

    def _text(self, text: str) -> str:
        limit = MAX_TEXT_LENGTHS[self.type]
        if len(text) > limit:
            rule = gettext("Use at most %(max)s characters.", max=limit)
        elif not self._is_within_bounds(Decimal(len(text))):
            rule = self.bounds
        else:
            return text
        raise ValueError(join([rule, gettext("This has %(length)s.", length=len(text))]))

    def _option(self, text: str) -> str:
        for option in self.options or ():
            if option.strip() == text:
                return option
        raise ValueError(gettext("Choose one of the options."))

    def _require_within_bounds(self, number: Decimal) -> None:
        if not self._is_within_bounds(number):
            raise ValueError(self.bounds)

    def _is_within_bounds(self, size: Decimal) -> bool:
        least, most = read_number(self.min), read_number(self.max)
        return (least is None or least <= size) and (most is None or size <= most)

    @property
    def bounds(self) -> Phrase:
        """A sentence that states the min and the max, each written so that it can be typed."""
        given = {"min": self.min, "max": self.max}
        ends = {name: write_number(end) for name, end in given.items() if end is not None}
        if not ends:
            return join([])
        if self.is_text:
            if len(ends) == 2:
                return gettext("Use at least %(min)s and at most %(max)s characters.", **ends)
            if "min" in ends:
                return gettext("Use at least %(min)s characters.", **ends)
            return gettext("Use at most %(max)s characters.", **ends)
        if len(ends) == 2:
            return gettext("Enter a number that is at least %(min)s and at most %(max)s.", **ends)
        if "min" in ends:
            return gettext("Enter a number that is at least %(min)s.", **ends)
        return gettext("Enter a number that is at most %(max)s.", **ends)


def _boolean(text: str) -> bool:
    if text.lower() not in (*_YES, *_NO):
        raise ValueError(gettext("Choose yes or no."))
    return text.lower() in _YES


def _date(text: str) -> str:
    if day := read_date(text):
        return day.isoformat()
    raise ValueError(gettext("Enter a date as year, month and day, such as 2027-01-31."))


def _has_no_template(value: Json) -> bool:
    leaves: list[Json] = []
    map_leaves(value, leaves.append)
    return all(map(is_literal, leaves))


def distinct_fields(fields: list[FormField]) -> list[FormField]:
    if repeated := first_repeated([field.name for field in fields]):
        raise ValueError(f"Two fields are named {quoted(repeated)}.")
    return fields


FormFields: TypeAlias = Annotated[
    ListOf[FormField], Field(max_length=MAX_FIELDS), AfterValidator(distinct_fields)
]


def shape_of_form(fields: Sequence[FormField]) -> Shape:
    return Shape({field.name: field.shape() for field in fields})
