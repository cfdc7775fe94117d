"""What the interpreter reads and writes, free of any database."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Protocol
from uuid import UUID

from workflows.definition.children import Telling
from workflows.definition.node import Directory
from workflows.definition.outcomes import ERROR, Call, Ending, Failed, FailedWithDetails, Pause
from workflows.definition.storage import Entry, StorageKey
from workflows.definition.values import MAX_VALUE_BYTES, Json, checked_json, to_json
from workflows.engine.interpreter.state import Index, StepStatus
from workflows.errors import EzFlowError, TooLargeError
from workflows.link_tokens import scrub, scrub_json

MAX_ERROR_LENGTH = 4000


@dataclass(slots=True)
class StepRecord:
    step_id: UUID
    node_id: str
    index: Index
    status: StepStatus = "running"
    position: int = 0
    input: Json = None
    output_text: str | None = None
    labels: tuple[str, ...] = ()
    error: Failed | None = None
    # The size of a stored output that is too long for the snapshot, and so was not read.
    unread_size: int = 0
    # The keys of its error beside `code` and `message`. History leaves them out.
    error_details: dict[str, Json] | None = None

    def end(self, ending: Ending, max_bytes: int = MAX_VALUE_BYTES) -> None:
        if isinstance(ending, Failed):
            # A message may quote anything, and must still be storable.
            message = scrub(ending.message)[:MAX_ERROR_LENGTH].encode(errors="replace").decode()
            self.status, self.labels, self.error = "failed", (ERROR,), Failed(ending.code, message)
            if isinstance(ending, FailedWithDetails):
                self.error_details = json.loads(scrub_json(to_json(ending.details)))
            return
        try:
            self.output_text = scrub_json(
                checked_json(ending.output, "The step's output", max_bytes)
            )
        except EzFlowError as error:
            code = "output_too_large" if isinstance(error, TooLargeError) else "invalid_output"
            self.end(Failed(code, error.message))
        else:
            self.status, self.labels = "completed", ending.labels

    @property
    def error_data(self) -> dict[str, Json]:
        """What `steps.<id>.error` is in a template, for a step that has failed."""
        return vars(self.error) | (self.error_details or {})

    @property
    def visible_text(self) -> str | None:
        """What `steps.<id>` is in a template, as JSON text."""
        return to_json({"error": self.error_data}) if self.error else self.output_text


@dataclass(frozen=True, slots=True)
class Race:
    """A wait's place among its rivals. The lowest rank wins a tie."""

    group: UUID
    rank: int


@dataclass
class Writes:
    """What one turn did to one Job."""

    begun: dict[UUID, StepRecord] = field(default_factory=dict)
    # Steps begun in an earlier turn that this one ended: loops.
    ended: dict[UUID, StepRecord] = field(default_factory=dict)
    applied_steps: list[UUID] = field(default_factory=list)
    withdrawn: list[UUID] = field(default_factory=list)
    calls: dict[UUID, Call] = field(default_factory=dict)
    pauses: dict[UUID, Pause] = field(default_factory=dict)
    races: dict[UUID, Race] = field(default_factory=dict)
    # A failure that a loop with `cleanUp: true` caught, and the step that had it.
    caught: StepRecord | None = None
    # The keys that steps changed. None deletes one.
    stored: dict[StorageKey, Entry | None] = field(default_factory=dict)
    # The turn stopped before a step whose key another transaction is writing.
    blocked: bool = False
    # The step whose output is the Job's response.
    response_step: UUID | None = None
    completed: bool = False
    # The workflow's `output`, as JSON text, if it has one and the Job has completed.
    output_text: str | None = None
    # The step that failed the Job.
    fatal: StepRecord | None = None
    # The length of the steps' inputs and outputs, as JSON text.
    size: int = 0

    def record(self, step_id: UUID) -> StepRecord | None:
        return self.begun.get(step_id) or self.ended.get(step_id)

    def drop(self, step_ids: Collection[UUID]) -> None:
        """Cancels those of these steps that began in this turn, before anything is sent."""
        for step_id in step_ids:
            step = self.begun.get(step_id)
            if step and step.status in ("running", "waiting"):
                step.status = "cancelled"
                self.calls.pop(step_id, None)
                self.pauses.pop(step_id, None)


class Reader(Protocol):
    """What is stored of a Job outside its snapshot. Only keys' entries ever change."""

    @property
    def job_id(self) -> UUID: ...
    @property
    def job_variables(self) -> Mapping[str, str | None]: ...
    @property
    def directory(self) -> Directory: ...
    @property
    def has_responded(self) -> bool: ...
    def stored(self, key: StorageKey, *, lock: bool) -> Entry | None: ...
    @property
    def steps_with_children(self) -> Collection[UUID]:
        """The steps that have named a child, and so have a verdict on it."""

    @property
    def steps_ended_on_no(self) -> Collection[UUID]:
        """The steps whose child was to ask something, and ended without a clear yes."""

    @property
    def noes_of_children(self) -> frozenset[tuple[str, Telling]]:
        """The nodes of those steps, each with the outputs that show the "no"."""

    def step_id(self, node_id: str, index: Index) -> UUID: ...
    def start(self) -> Mapping[str, Json]: ...
    def step_input(self, step_id: UUID) -> Json: ...
    def step_output(self, step_id: UUID) -> Json: ...
    def steps(self, step_ids: Collection[UUID]) -> Mapping[UUID, StepRecord]: ...
