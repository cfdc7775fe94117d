"""What the Python API returns. Importing this needs no Django."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, Literal, Protocol, TypeVar, overload
from uuid import UUID

PAGE_SIZE = 100

T = TypeVar("T")
JobStatus = Literal["QUEUED", "RUNNING", "WAITING", "COMPLETED", "FAILED", "CANCELLED"]
AskStatus = Literal["pending", "approved", "rejected", "timed_out", "cancelled", "failed"]


@dataclass(frozen=True)
class JobError:
    """Why a Job failed."""

    code: str
    """A stable word for programs, such as `step_error`."""
    message: str
    """The cause, for people."""
    node_id: str | None
    """The node at which the Job failed."""


@dataclass(frozen=True)
class JobResponse:
    """The HTTP status and the body that a RESPOND step has set."""

    status: int
    body: Any = field(repr=False)


@dataclass(frozen=True, eq=False)
class Job:
    """One run of a workflow, as it stood when it was read. Jobs with the same id are equal."""

    id: UUID
    workflow: str
    """The workflow's slug."""
    status: JobStatus
    input: Any = field(repr=False)
    output: Any = field(repr=False)
    """The value of the workflow's `output`, once the Job has completed."""
    response: JobResponse | None
    """None until a RESPOND step has run."""
    error: JobError | None
    waiting_at: list[str]
    """The node id of each open wait."""
    votes: list[Vote] = field(repr=False)
    """The votes on all of its approvals, oldest first."""
    subject: Any = field(repr=False)
    """A model instance or text. None if there is no subject, or if it has been deleted."""
    requester: str | None
    """The requester's email address."""
    parent_id: UUID | None
    """The Job that ran this one as a child."""
    session: str
    """The session that it was started with, or else its tracking id."""
    tracking_id: UUID
    mode: Literal["live", "test"]
    workspace_id: int = field(repr=False)
    scheduled_at: datetime | None
    """The planned time, if a schedule started it."""
    created_at: datetime
    finished_at: datetime | None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __str__(self) -> str:
        return str(self.id)


@dataclass(frozen=True)
class Detail:
    """One row of an approval's `details`."""

    label: str
    value: str


@dataclass(frozen=True)
class Option:
    """An answer that an approval offers besides approve and reject."""

    id: str
    label: str


@dataclass(frozen=True)
class Vote:
    """One person's answer to an approval."""

    person: str
    decision: str
    """`"approve"`, `"reject"`, or the id of an option."""
    comment: str
    fields: dict[str, Any]
    """The values of the approval's form."""
    route: str
    """How the answer came. For `ezflow.decide` it is `app`."""
    decided_at: datetime
    on_behalf_of: str | None
    """If a delegate voted, the person whom they stood in for."""


@dataclass(frozen=True)
class Approval:
    """An open approval, as `pending` lists it."""

    id: UUID
    """The id that `decide` takes."""
    job_id: UUID
    workflow: str
    node_id: str
    message: str = field(repr=False)
    details: list[Detail] = field(repr=False)
    fields: list[dict[str, Any]] = field(repr=False)
    """The form's fields as the definition writes them, with their templates rendered."""
    options: list[Option]
    attachments: list[dict[str, Any]] = field(repr=False)
    """The attached files. `get_file` reads one."""
    votes: list[Vote] = field(repr=False)
    """The votes so far."""
    deadline: datetime
    subject: Any = field(repr=False)
    """A model instance or text. None if there is no subject, or if it has been deleted."""
    requester: str | None


@dataclass(frozen=True)
class Ask:
    """An ask as it stood when it was read. In an `if`, it is true only when it is approved."""

    id: UUID
    status: AskStatus
    approved: bool
    """Act only if this is true."""
    decision: str | None
    """`"approve"`, `"reject"`, or the id of an option. None until someone has decided."""
    respondent: str | None
    """Who decided."""
    comment: str | None = field(repr=False)
    fields: dict[str, Any] = field(repr=False)
    """The values of the form, as the approvers left them."""
    decided_at: datetime | None
    error: JobError | None
    """Why the ask failed."""

    def __bool__(self) -> bool:
        # Or `if ezflow.get_ask(…):` would act on a rejection.
        return self.approved


class Source(Protocol):
    """Rows in a fixed order."""

    def rows(self, part: slice, after: Any = None) -> Sequence[Any]:
        """Reads a part of them, counting from the row that follows `after`."""

    def count(self) -> int: ...


class Results(Generic[T]):
    """A lazy list, like a QuerySet. Iterate it, slice it, or give it to Django's `Paginator`.

    Iterating reads 100 items at a time, a slice reads only its own items, and `len` reads them all.
    Each page takes the same few queries, plus one for each model among its subjects.
    """

    # For Django's Paginator.
    ordered = True

    def __init__(self, source: Source, describe: Callable[[Any], list[T]]) -> None:
        self._source, self._describe = source, describe
        self._all: list[T] | None = None

    def count(self) -> int:
        """Count the items without reading them."""
        return self._source.count() if self._all is None else len(self._all)

    def __iter__(self) -> Iterator[T]:
        if self._all is not None:
            yield from self._all
            return
        last = None
        # By the last row and not by an offset, so that deciding as one goes skips nothing.
        while rows := self._source.rows(slice(0, PAGE_SIZE), after=last):
            yield from self._describe(rows)
            if len(rows) < PAGE_SIZE:
                return
            last = rows[-1]

    def __len__(self) -> int:
        if self._all is None:
            self._all = list(iter(self))
        return len(self._all)

    def __bool__(self) -> bool:
        return any(True for _ in self)

    @overload
    def __getitem__(self, part: int) -> T: ...
    @overload
    def __getitem__(self, part: slice) -> list[T]: ...
    def __getitem__(self, part: int | slice) -> T | list[T]:
        if isinstance(part, int):
            return list(self)[part] if part < 0 else self[part : part + 1][0]
        if not isinstance(part, slice):
            # A template tries `results["count"]` before `results.count`.
            raise TypeError(f"Indices must be integers or slices, not {type(part).__name__}.")
        start, stop = part.start or 0, part.stop
        if self._all is not None or stop is None or part.step or min(start, stop) < 0:
            return list(self)[part]
        return self._describe(self._source.rows(slice(start, stop)))

    def __repr__(self) -> str:
        return f"<Results {self[:5]!r}>"
