"""The fields of a body or a query string: declared with pydantic, refused in plain words."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from workflows.definition.values import Json
from workflows.errors import InvalidError

_MAX_ERRORS = 20
_MAX_ECHO = 80


class Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", alias_generator=to_camel, coerce_numbers_to_str=True)


F = TypeVar("F", bound=Fields)


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("can't hold a NUL character")
    return text


# Text that is stored as it is, to be searched for.
Searchable = Annotated[str, Field(min_length=1, max_length=255), AfterValidator(_without_nul)]


def validated(model: type[F], data: Json, *, code: str = "invalid_body") -> F:
    if not isinstance(data, dict):
        raise InvalidError(code, "The body must be a JSON object.")
    known = [field.alias or name for name, field in model.model_fields.items()]
    unknown = [name for name in data if name not in known]
    faults = list(_unknown_fields(unknown[:_MAX_ERRORS], known))
    try:
        fields = model.model_validate({name: data[name] for name in known if name in data})
    except ValidationError as error:
        faults += map(_fault, error.errors(include_input=False)[:_MAX_ERRORS])
    if faults:
        detail = " ".join(f"{fault['field']}: {fault['message']}" for fault in faults)
        raise InvalidError(code, detail, errors=faults)
    return fields


def _unknown_fields(names: list[str], known: list[str]) -> Iterator[dict[str, str]]:
    for name in names:
        if nearest := get_close_matches(name[:_MAX_ECHO], known, n=1):
            hint = f"Did you mean {nearest[0]!r}?"
        else:
            hint = f"The fields are {', '.join(known)}." if known else "This call takes none."
        yield {"field": name[:_MAX_ECHO], "message": f"Unknown field. {hint}"}


def _fault(error: ErrorDetails) -> dict[str, str]:
    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    message = message.replace("valid dictionary", "JSON object")
    return {
        "field": ".".join(str(part)[:_MAX_ECHO] for part in error["loc"]),
        "message": f"{message[0].upper()}{message[1:]}.",
    }
