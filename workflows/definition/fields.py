"""The types that node kinds declare their fields with. To mypy each is its plain type.

    approvers: Templated[Annotated[ListOf[Templated[Address]], Field(max_length=20)]]
    html: Annotated[Templated[Text], Escape("html")] | None = None
    until: Annotated[Condition, Late] | None = None

Limits and validators go inside `Templated`, where they see literal values on saving and rendered
ones at run time. Markers go outside. A validator's `ValueError` is shown as it is worded.

A templated `Text` is free text, and any other type is read strictly: see `Content`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    GetPydanticSchema,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import CoreSchema, core_schema

from workflows.definition.addresses import parse_address
from workflows.definition.error_messages import quoted
from workflows.definition.keys import key_text
from workflows.definition.numbers import number_as_data, read_number
from workflows.definition.outcomes import RetryPolicy
from workflows.definition.slots import (
    Marker,
    compile_nested,
    compile_or_validate,
    compile_or_validate_condition,
)
from workflows.definition.templates import Content, Escaper, Template
from workflows.definition.times import Duration, When, parse_duration, parse_when
from workflows.definition.values import Json, is_searchable, to_text
from workflows.errors import EzFlowError

T = TypeVar("T")


class Schema(BaseModel):
    # A field's docstring is its line in docs/reference/nodes.md and in editors.
    model_config = ConfigDict(frozen=True, extra="forbid", alias_generator=to_camel)


def Escape(mode: Literal["html", "url", "body"] | Escaper) -> Marker:
    """Escape the data that the field's templates write out, for a medium or with a function."""
    return Marker(escape=mode)


def Locals(*names: str) -> Marker:
    """Declare variables known only within the field. `Node.local_variables` gives their values."""
    return Marker(local_names=names)


# Checked on saving, but left compiled by `resolve`, for its owner to `render_late`.
Late = Marker(late=True)
# For people to read, whatever its type: null is empty, and `{% if %}` takes any value.
FreeText = Marker(content="text")


@dataclass(frozen=True)
class Holds:
    """Metadata that tells `Templated` how strictly to read a type. The last one given counts."""

    content: Content


@dataclass(frozen=True, eq=False)
class _AlsoTakes:
    """Widens a field's JSON Schema to a form that its validator converts."""

    other: Callable[[dict[str, Any]], dict[str, Any]]

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, build: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        declared = build(schema)
        return {"anyOf": [declared, self.other(declared)]}


def is_literal(value: object) -> bool:
    """Tell whether a field holds its declared type. On saving it may still hold a template."""
    return not isinstance(value, Template)


_TEMPLATE_TEXT = _AlsoTakes(lambda _: {"type": "string", "pattern": r"\{[{%]"})

if TYPE_CHECKING:
    Templated: TypeAlias = Annotated[T, _TEMPLATE_TEXT]
else:

    class Templated:
        """`Templated[T]` is a `T`, or a template that gives one."""

        def __class_getitem__(cls, declared):
            given = [m for m in getattr(declared, "__metadata__", ()) if isinstance(m, Holds)]
            content = given[-1].content if given else "value"
            validator = WrapValidator(partial(compile_or_validate, content))
            return Annotated[declared, validator, _TEMPLATE_TEXT]


TemplatedJson: TypeAlias = Annotated[Any, AfterValidator(compile_nested)]
TemplatedObject: TypeAlias = Templated[
    Annotated[dict[str, Any], AfterValidator(compile_nested), Holds("data")]
]
Condition: TypeAlias = Annotated[
    bool,
    Field(strict=True),
    WrapValidator(compile_or_validate_condition),
    _AlsoTakes(lambda _: {"type": "string", "title": "condition"}),
]


def scalar_as_text(value: Any) -> Any:
    return to_text(value) if isinstance(value, bool | int | float) else value


def _as_number(value: Any) -> Any:
    """Read numeric text as templates do, which pydantic alone would not."""
    if not isinstance(value, str | bool):
        return value
    if (number := read_number(value)) is None:
        raise ValueError(f"Expected a number, not {quoted(value)}.")
    if isinstance(data := number_as_data(number), str):
        raise ValueError(f"{quoted(value)} has too many digits. Shorten it with `round`.")
    return data


_NUMERIC_TEXT = _AlsoTakes(lambda _: {"type": "string", "pattern": r"^\s*[-+]?[0-9.]"})

Text: TypeAlias = Annotated[
    str,
    BeforeValidator(scalar_as_text),
    _AlsoTakes(lambda _: {"type": ["number", "boolean"]}),
    Holds("text"),
]
Integer: TypeAlias = Annotated[int, BeforeValidator(_as_number), _NUMERIC_TEXT]
Number: TypeAlias = Annotated[
    float, Field(allow_inf_nan=False), BeforeValidator(_as_number), _NUMERIC_TEXT
]
ListOf: TypeAlias = Annotated[
    list[T],
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
    _AlsoTakes(lambda declared: declared["items"]),
]


def shaped(pattern: str, what: str, rule: str) -> GetPydanticSchema:
    """Make metadata for text that must match `pattern`, which `rule` puts into words."""

    def validate(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{quoted(text)} can't be {what}. {rule}")
        return text

    return GetPydanticSchema(
        lambda source, build: core_schema.no_info_after_validator_function(validate, build(source)),
        lambda _schema, _build: {"type": "string", "pattern": f"^{pattern}$"},
    )


Identifier: TypeAlias = Annotated[
    Text,
    shaped(
        "[A-Za-z_][A-Za-z0-9_-]{0,63}",
        "an id",
        "So that a template can write it after a dot, begin with a letter and use up to 64 "
        'letters (a-z), digits, "_" and "-".',
    ),
]

CONNECTION_NAME = "[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
CONNECTION_NAME_RULE = (
    'Begin with a letter or digit, and use up to 64 letters (a-z), digits, ".", "_" and "-".'
)
ConnectionName: TypeAlias = Annotated[
    Text, shaped(CONNECTION_NAME, "a connection's name", CONNECTION_NAME_RULE), Holds("value")
]


def keeping_key(value: Any, check: ValidatorFunctionWrapHandler) -> Any:
    """Validate a key from a request. pydantic's copy would forget how its number was written."""
    key = key_text(value)
    check(key)
    return key


def checked_key_text(text: str) -> str:
    if not is_searchable(text):
        raise ValueError(f"{quoted(text)} must be 1 to 255 characters, none a control character.")
    return text


# An event's name or key.
Key: TypeAlias = Annotated[
    Text, BeforeValidator(key_text), AfterValidator(checked_key_text), Holds("key")
]

Address: TypeAlias = Annotated[
    str, AfterValidator(parse_address), WithJsonSchema({"type": "string", "title": "address"})
]


def parsed_by(parse: Callable[[str], Any], title: str = "text") -> GetPydanticSchema:
    """Make metadata for a value that is written as text, and held as what `parse` returns."""

    def validate(text: str) -> Any:
        try:
            return parse(text)
        except EzFlowError as error:
            raise ValueError(error.message) from None

    return GetPydanticSchema(
        lambda _source, build: core_schema.no_info_after_validator_function(
            validate, build.generate_schema(Text)
        ),
        lambda _schema, _build: {"type": "string", "title": title},
    )


DurationField: TypeAlias = Annotated[Duration, parsed_by(parse_duration, "duration")]
WhenField: TypeAlias = Annotated[When, parsed_by(parse_when, "duration or timestamp")]


def label_text(value: Json) -> str:
    """Convert a label to text, so that it compares the same with quotes or without."""
    text = value if isinstance(value, str) else to_text(value)
    # YAML reads an unquoted True or NULL as a value, and its spelling is lost.
    return text.lower() if text.lower() in ("true", "false", "null") else text


Label: TypeAlias = Annotated[
    str,
    BeforeValidator(lambda v: label_text(v) if isinstance(v, str | int | float) else v),
    WithJsonSchema({"type": ["string", "number", "boolean"]}),
]


class Retry(Schema):
    """How a call that fails is tried again."""

    attempts: Annotated[Integer, Field(ge=1, le=100)] = RetryPolicy.attempts
    """How many in all, counting the first."""
    backoff: DurationField | None = None
    """The first pause, which then doubles. By default `PT2S`."""

    def policy(self) -> RetryPolicy:
        if self.backoff is None:
            return RetryPolicy(self.attempts, patient=False)
        return RetryPolicy(self.attempts, self.backoff.nominal.total_seconds(), patient=False)
