"""What a node needs its workspace to have. Saving warns about whatever is missing."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol


class Setup(Protocol):
    """One mode of one workspace, as it is now."""

    @property
    def workspace_id(self) -> int: ...
    @property
    def mode(self) -> str: ...

    def require_connection(self, name: str, kinds: Collection[str]) -> None: ...


class Requirement(Protocol):
    def __hash__(self) -> int:
        """Equal requirements hash alike, so that one which many nodes share is checked once."""

    def check(self, setup: Setup) -> None:
        """Raise the `EzFlowError` with which a step would fail, if it would."""


@dataclass(frozen=True)
class NeedsConnection:
    # None if a template gives the name.
    name: str | None
    kinds: tuple[str, ...]

    @classmethod
    def named(cls, field_value: object, kinds: tuple[str, ...]) -> "NeedsConnection":
        return cls(str(field_value) if isinstance(field_value, str) else None, kinds)

    def check(self, setup: Setup) -> None:
        if self.name is not None:
            setup.require_connection(self.name, self.kinds)
