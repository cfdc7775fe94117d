"""An approval's `options`: further answers beside approving and rejecting."""

from typing import Annotated, TypeAlias

from pydantic import AfterValidator, Field

from workflows.definition.error_messages import first_repeated, quoted
from workflows.definition.fields import FreeText, Identifier, ListOf, Schema, Templated
from workflows.definition.form_fields import OneLine

MAX_OPTIONS = 10
# What a Slack button can hold.
MAX_LABEL_LENGTH = 75

# Decisions and edge labels that have a meaning already, and words that YAML reads as values.
_RESERVED_IDS = (
    *("approve", "reject", "approved", "rejected", "answered", "timeout", "error", "default"),
    *("done", "satisfied", "exhausted", "true", "false", "null"),
)


def _unreserved(id: str) -> str:
    if id.lower() in _RESERVED_IDS:
        raise ValueError(f'{quoted(id)} has a meaning already. Choose another, such as "rework".')
    return id


def _fitting(label: str) -> str:
    if not 0 < len(label.strip()) <= MAX_LABEL_LENGTH:
        raise ValueError(f"A button's label has 1 to {MAX_LABEL_LENGTH} characters.")
    return label.strip()


class AnswerOption(Schema):
    """A further answer, such as "Send back"."""

    id: Annotated[Identifier, AfterValidator(_unreserved)]
    """The output `decision` after this answer, and the label of the edges that it follows."""
    label: Annotated[Templated[Annotated[OneLine, AfterValidator(_fitting)]], FreeText]
    """The words on its button, up to 75 characters."""


def _distinct(options: list[AnswerOption]) -> list[AnswerOption]:
    if repeated := first_repeated([option.id for option in options]):
        raise ValueError(f"Two options have the id {quoted(repeated)}.")
    return options


AnswerOptions: TypeAlias = Annotated[
    ListOf[AnswerOption], Field(max_length=MAX_OPTIONS), AfterValidator(_distinct)
]
