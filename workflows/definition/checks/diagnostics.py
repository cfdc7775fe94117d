"""What is wrong with a definition, and where."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass

from workflows.definition.error_messages import field_name, quoted
from workflows.definition.slots import Path
from workflows.definition.values import Json
from workflows.errors import InvalidError

MAX_ERRORS = 200


@dataclass(frozen=True)
class Diagnostic:
    node: str | None
    field: str | None
    message: str
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        parts = [
            f"line {self.line}" if self.line else "",
            f"node {quoted(self.node)}" if self.node else "",
            f"field {quoted(self.field)}" if self.field else "",
        ]
        place = ", ".join(filter(None, parts))
        return f"{place}: {self.message}" if place else self.message

    def as_json(self) -> Json:
        return asdict(self)


class DefinitionError(InvalidError):
    def __init__(self, errors: Iterable[Diagnostic]) -> None:
        self.errors = sorted(errors, key=lambda error: (error.line or 0, error.column or 0))
        super().__init__(
            "invalid_definition",
            "\n".join(map(str, self.errors)),
            errors=[error.as_json() for error in self.errors],
        )


class TooManyErrorsError(Exception):
    """Ends the checks early."""


@dataclass(frozen=True)
class Place:
    """A spot in the document: `field`, within the node (or the top level) at `owner`."""

    node: str | None = None
    owner: Path = ()
    field: Path = ()

    def at(self, *parts: str | int) -> "Place":
        return Place(self.node, self.owner, (*self.field, *parts))

    @property
    def path(self) -> Path:
        return (*self.owner, *self.field)


class Diagnostics:
    def __init__(self, position: Callable[[Path], tuple[int, int] | None]) -> None:
        self._position = position
        self.errors: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []

    def add_error(self, place: Place, message: str) -> None:
        if len(self.errors) == MAX_ERRORS:
            self.errors.append(
                Diagnostic(None, None, f"Only the first {MAX_ERRORS} faults are shown.")
            )
            raise TooManyErrorsError
        if (error := self.locate(place, message)) not in self.errors:
            self.errors.append(error)

    def add_warning(self, place: Place, message: str) -> None:
        self.warnings.append(self.locate(place, message))

    def locate(self, place: Place, message: str) -> Diagnostic:
        line, column = self._position(place.path) or (None, None)
        return Diagnostic(place.node, field_name(place.field) or None, message, line, column)
