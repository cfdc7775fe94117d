"""The outcomes of running a node: it ends, calls the outside, waits, or runs a loop."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeAlias

from workflows.definition.storage import Entry, StorageKey
from workflows.definition.values import Json

UNLABELLED = ""
ERROR = "error"
TIMEOUT = "timeout"
DEFAULT = "default"
# A loop's: it has ended in any way, its `until` came true, or its items ran out first.
DONE = "done"
SATISFIED = "satisfied"
EXHAUSTED = "exhausted"


@dataclass(frozen=True)
class Done:
    output: Json
    labels: tuple[str, ...] = (UNLABELLED,)


@dataclass(frozen=True, kw_only=True)
class Store(Done):
    """Done, with a change to a key that the step has locked. No `entry` deletes the key."""

    key: StorageKey
    entry: Entry | None


@dataclass(frozen=True)
class Reply(Done):
    """Done, with an output that becomes the Job's response."""


@dataclass(frozen=True)
class Failed:
    code: str
    message: str


@dataclass(frozen=True)
class FailedWithDetails(Failed):
    """Failed, with more keys for the step's `error`, such as an answer's `status`."""

    details: dict[str, Json]


def with_details(failure: Failed, details: dict[str, Json]) -> Failed:
    return FailedWithDetails(failure.code, failure.message, details) if details else failure


@dataclass(frozen=True)
class RetryPolicy:
    attempts: int = 5
    backoff_seconds: float = 2
    # False for a call that must not be made again once it may have acted.
    repeatable: bool = True
    # True unless the author gave `retry`: what surely did not act is then tried for 24 hours.
    patient: bool = True


@dataclass(frozen=True)
class Call:
    """Work outside the database, done by the effect registered under `kind`."""

    kind: str
    request: Json
    retry: RetryPolicy = RetryPolicy()


@dataclass(frozen=True)
class Pause:
    """A wait, written by the wait kind registered under `kind`."""

    kind: str
    deadline: datetime
    # How the step ends if nobody answers.
    at_deadline: Done | Failed
    # Encrypted. Whatever the kind needs in order to ask, and later to answer.
    data: dict[str, Json] = field(default_factory=dict)
    # Searchable, so stored as plain text.
    communication_type: str = ""
    event: str = ""
    correlation_id: str = ""


@dataclass(frozen=True)
class Repeat:
    """Run the node's body for each of the `items` in the step's input."""

    total: int
    batch_size: int
    # A failed item is recorded, and the loop goes on.
    tolerant: bool


Ending: TypeAlias = Done | Failed
Outcome: TypeAlias = Done | Failed | Call | Pause | Repeat
