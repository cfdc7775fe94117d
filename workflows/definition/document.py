"""The parts of a definition that are not nodes."""

from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import Field

from workflows.definition.fields import Label, Schema, Text, parsed_by, shaped
from workflows.definition.timing import parse_zone
from workflows.definition.values import Json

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


class Header(Schema):
    """A workflow: its nodes, and the edges between them."""

    slug: Slug
    name: Name | None = None
    description: Text | None = None
    timezone: Annotated[ZoneInfo, parsed_by(parse_zone)] | None = None
    on_abort: Slug | None = None
    # Parsed one by one, so that a fault in one hides none in another.
    nodes: Annotated[list[Json], Field(min_length=1)]
    edges: list[Json] | None = None


class EdgeEntry(Schema):
    source: Text = Field(alias="from")
    target: Text = Field(alias="to")
    label: Label | None = None
