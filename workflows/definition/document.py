"""The parts of a definition that are not nodes."""

from collections.abc import Mapping
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import Field

from workflows.definition.business_hours import BusinessHours
from workflows.definition.fields import (
    Key,
    Label,
    ListOf,
    Schema,
    Text,
    checked_key_text,
    parsed_by,
    scalar_as_text,
    shaped,
)
from workflows.definition.templates import compile_template
from workflows.definition.timing import parse_zone
from workflows.definition.values import Json
from workflows.definition.wording import quoted
from workflows.errors import InvalidError

Slug = Annotated[
    Text,
    shaped(
        "[A-Za-z0-9][A-Za-z0-9_-]{0,63}",
        "a slug",
        'Use up to 64 letters (a-z), digits, "_" and "-", and begin with a letter or digit.',
    ),
]
# It goes into mail subjects.
Name = Annotated[
    Text,
    shaped(
        r"[^\x00-\x1f\x7f\x85\u2028\u2029]{0,200}",
        "a name",
        "Use one line of up to 200 characters.",
    ),
]


class Stop(Schema):
    """An event that completes a Job wherever it is."""

    event: Key
    correlation_id: Text

    def key(self, variables: Mapping[str, Any]) -> str:
        value = scalar_as_text(compile_template(self.correlation_id).render(variables))
        try:
            if not isinstance(value, str):
                raise ValueError(f"Expected text or a number, not {quoted(value)}.")
            return checked_key_text(value)
        except ValueError as error:
            raise InvalidError("invalid_value", f"correlationId: {error}") from None


class Header(Schema):
    """A workflow: its nodes, and the edges between them."""

    slug: Slug
    name: Name | None = None
    description: Text | None = None
    timezone: Annotated[ZoneInfo, parsed_by(parse_zone)] | None = None
    business_hours: BusinessHours | None = None
    stop_on: Annotated[ListOf[Stop], Field(max_length=20)] | None = None
    on_abort: Slug | None = None
    # Parsed one by one, so that a fault in one hides none in another.
    nodes: Annotated[list[Json], Field(min_length=1)]
    edges: list[Json] | None = None


class EdgeEntry(Schema):
    source: Text = Field(alias="from")
    target: Text = Field(alias="to")
    label: Label | None = None
