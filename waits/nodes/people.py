"""How a node names people, and what it does about the requester."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Protocol, Self, cast

from pydantic import (
    AfterValidator,
    Field,
    GetCoreSchemaHandler,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    model_validator,
)
from pydantic_core import CoreSchema, core_schema

from waits.recipients.person import People, Person
from workflows.definition.fields import Holds, Schema, Templated, Text, checked_key_text, is_literal
from workflows.definition.node import Directory, StepRun
from workflows.definition.requirements import Requirement, Setup

_Name = Annotated[
    Text, Field(min_length=1, max_length=150), AfterValidator(checked_key_text), Holds("value")
]


class PersonOrGroup(Schema):
    group: Templated[_Name] | None = None
    """A group of the workspace or, in a host project's workspace `default`, a Django group."""
    user: Templated[_Name] | None = None
    """The primary key of a user, in a host project's workspace `default`."""

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.group is None) == (self.user is None):
            raise ValueError("Write either {group: NAME} or {user: ID}.")
        return self


class TextOrObject:
    """Metadata for `str | PersonOrGroup`, so that an error is only about the form in use."""

    def __get_pydantic_core_schema__(self, source: Any, build: GetCoreSchemaHandler) -> CoreSchema:
        text = build(source.__args__[0])
        return core_schema.with_info_wrap_validator_function(
            self._validate, text, json_schema_input_schema=build(source)
        )

    def _validate(
        self, value: Any, text: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        if isinstance(value, dict):
            return PersonOrGroup.model_validate(value, context=info.context)
        # An output names a user who has no address like this, and a later `exclude` may read it.
        if isinstance(value, str) and (key := Person.written(value).user):
            return PersonOrGroup.model_validate({"user": key}, context=info.context)
        return text(value)


class PeopleDirectory(Protocol):
    """What a node may ask about people. Nodes import no database code, so `waits` supplies it."""

    def to_ask(self, names: Sequence[str | PersonOrGroup]) -> list[Person]: ...
    def to_exclude(self, names: Sequence[str | PersonOrGroup], node_id: str) -> list[Person]: ...
    def requesters(self) -> list[Person]: ...
    def require_mailable(self, people: Iterable[Person]) -> None: ...


_open_directory: Callable[[Directory], PeopleDirectory]


def register_people_directory(open_directory: Callable[[Directory], PeopleDirectory]) -> None:
    global _open_directory
    _open_directory = open_directory


def people_directory(run: StepRun) -> PeopleDirectory:
    return _open_directory(run.directory)


@dataclass(frozen=True)
class NeedsPeople:
    """An address, a group or a user that a step will ask."""

    name: str | PersonOrGroup
    by_mail: bool

    def check(self, setup: Setup) -> None:
        # These two calls read only the workspace and the mode, and so need no Job.
        directory = _open_directory(cast(Directory, setup))
        people = directory.to_ask([self.name])
        if self.by_mail:
            directory.require_mailable(people)


def people_required(
    field: str, names: Sequence[str | PersonOrGroup] | None, *, by_mail: bool
) -> Iterator[tuple[str, Requirement]]:
    """Yield a requirement for each of a field's people whom no template gives."""
    for name in names if isinstance(names, list) else ():
        parts = (name.group, name.user) if isinstance(name, PersonOrGroup) else (name,)
        if all(map(is_literal, parts)):
            yield field, NeedsPeople(name, by_mail)


def is_requester(run: StepRun, address: str) -> bool:
    identities = People(Person(each.address) for each in run.directory.requesters())
    return Person.written(address) in identities
