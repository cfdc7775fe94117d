"""The base of every node kind: its fields, what saving checks, and how it runs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Protocol, Self
from uuid import UUID

from pydantic import Field

from workflows.definition.children import ChildCall
from workflows.definition.fields import Identifier, ListOf, Schema, Text
from workflows.definition.files import FileValue
from workflows.definition.outcomes import UNLABELLED, Outcome
from workflows.definition.requester import Requester
from workflows.definition.requirements import NeedsConnection, Requirement
from workflows.definition.shapes import Shape
from workflows.definition.slots import Compilation, Slot, with_places
from workflows.definition.storage import Entry, StorageKey
from workflows.definition.values import Json

if TYPE_CHECKING:
    from workflows.definition.graph import Definition, Edge, Graph


@dataclass(frozen=True)
class Route:
    """One way in which a node can end, as the labels of the edges that it then follows."""

    labels: frozenset[str]
    # Set if this ending is a "no", on which nothing may act unasked: "a rejection" or "a timeout".
    negative: str = ""
    # What to do about that other than testing the outcome, such as 'label the edge "approved"'.
    fixes: tuple[str, ...] = ()
    # The outputs that always have the same value after this ending, and so tell it from the others.
    output: Mapping[str, Json] = field(default_factory=dict)
    # Saving demands an edge for it, so having one is no sign that the author has dealt with it.
    needs_edge: bool = False


@dataclass(frozen=True)
class FieldDiagnostic:
    """An error or a warning about one of a node's fields, found on saving."""

    field: str
    message: str
    warning: bool = False


@dataclass(frozen=True)
class Source:
    """A node as it was written, and the templates in it."""

    data: dict[str, Json]
    slots: tuple[Slot, ...]
    # The entries of `data` that are the step's input.
    inputs: dict[str, Json]


class Directory(Protocol):
    """What a node may ask about its workspace."""

    @property
    def base_url(self) -> str: ...

    @property
    def workspace_id(self) -> int: ...
    @property
    def mode(self) -> str: ...
    @property
    def job_id(self) -> UUID: ...

    def requesters(self) -> tuple[Requester, ...]:
        """List the identities of whoever asked for this Job, who may not decide in it."""

    def users_excluded_at_start(self, node_id: str) -> list[str]:
        """List the keys of the host's users who had, at the start, an address that it excludes."""

    def files(self, references: list[Json]) -> list[FileValue]:
        """Return these files' values as they were stored. Fails the step if one is not."""

    def latest_definition(self, slug: str) -> Definition | None:
        """Return the definition that a child of this workflow would run now."""

    def why_not_mailable(self, address: str) -> str | None:
        """Say why EzFlow's own sender may not write to `address`, or return None if it may."""

    def require_connection(self, name: str, *kinds: str) -> str:
        """Return the connection's kind. Fails the step if it is missing, or none of `kinds`."""


class StepRun(Protocol):
    """What a node sees of its Job while it runs."""

    @property
    def definition(self) -> Definition: ...
    @property
    def graph(self) -> Graph: ...
    @property
    def now(self) -> datetime: ...
    @property
    def step_id(self) -> UUID: ...
    @property
    def index(self) -> tuple[int, ...]: ...
    @property
    def variables(self) -> Mapping[str, Any]: ...
    @property
    def directory(self) -> Directory: ...
    @property
    def completed(self) -> Mapping[str, UUID]:
        """The ids of the completed steps that it can see, by node id, latest first."""

    @property
    def parallel(self) -> tuple[bool, ...]:
        """For each loop around it, outermost first, whether its items run side by side."""

    def input_of(self, node_id: str) -> Json:
        """Return the rendered fields of a step that has run in the same graph."""

    def stored(self, key: StorageKey, *, lock: bool) -> Entry | None:
        """Return what is stored under a key. Only with `lock` may the step go on to `Store` it."""


class Node(Schema):
    """A node kind subclasses this, and is registered with `register_node`.

    On saving, a templated field holds its compiled template. `run` is called on a copy in which
    every template has been rendered and checked, so there the fields have their declared types.
    """

    id: Identifier
    """Unique in the whole definition: a letter or `_`, then letters, digits, `_` and `-`, up to 64
    in all."""
    type: str
    """The kind of node."""
    join: Literal["any", "all"] | None = None
    """Whether it runs after any of its incoming edges was taken, or only after all. Saving asks for
    it where that matters."""
    description: Text | None = None
    """Notes for people."""
    secret: ListOf[Text] = []
    """Outputs that the console and the API hide, such as `body.token`. Templates still read
    them."""

    _source: Source

    # The keys of its output, or None if they can't be known on saving.
    outputs: ClassVar[Collection[str] | None] = None
    # Its output is merged into `context`.
    writes_context: ClassVar[bool] = False
    # Keys of `context` that it reads without a template.
    reads_context: ClassVar[Collection[str]] = ()
    # It changes nothing but what commits with its step, so after a failure it has not acted.
    ends_in_turn: ClassVar[bool] = False
    # It only tells the Job's caller something, so it may follow a "no" that it mentions.
    reports: ClassVar[bool] = False
    # Its call is only a message to people.
    only_tells: ClassVar[bool] = False
    waits: ClassVar[bool] = False
    # People approve or reject it.
    approves: ClassVar[bool] = False
    # It waits for an answer, so its deadline is a timeout. Without a route for that, it fails.
    awaits_answer: ClassVar[bool] = False
    # Exactly one of its direct successors runs to an end.
    races: ClassVar[bool] = False
    # The kinds of connection that its field `connection` may name, if it has that field.
    connection_kinds: ClassVar[tuple[str, ...]] = ()
    # Fields that place the node in its workflow, and are no input to its step.
    structural: ClassVar[frozenset[str]] = frozenset(
        {"id", "type", "join", "description", "secret"}
    )

    @classmethod
    def parse(cls, data: dict[str, Json], compilation: Compilation) -> Self:
        """Validate `data`, or raise `ValidationError`. Template errors go to `compilation`."""
        inputs = {key: value for key, value in data.items() if key not in cls.structural}
        node = cls.model_validate(data | with_places(inputs, ()), context=compilation)
        node._source = Source(data, tuple(compilation.slots.values()), inputs)
        return node

    @property
    def source(self) -> Source:
        return self._source

    @property
    def slots(self) -> tuple[Slot, ...]:
        return self._source.slots

    @property
    def calls(self) -> bool:
        """Whether it may act on the outside. A kind that doesn't say otherwise is taken to."""
        return not (self.waits or self.races or self.writes_context or isinstance(self, Branch))

    @property
    def only_reads(self) -> bool:
        """Whether it changes nothing at all, and so may follow a "no"."""
        return False

    def excluded_addresses(self, input: Json) -> list[str]:
        """List the addresses that may not answer it, as far as the Job's input tells them."""
        return []

    @property
    def refusals_accepted(self) -> list[int]:
        """The statuses by which a partner says no, and that it takes for results."""
        return []

    @property
    def child_call(self) -> ChildCall | None:
        """The workflow that it runs as a child, if it runs one."""
        return None

    def output_names(self) -> Collection[str] | None:
        return self.outputs

    def output_shapes(self) -> Mapping[str, Shape]:
        """Describe the inside of its outputs, so that saving can check paths into them."""
        return {}

    def routes(self, labels: Collection[str]) -> list[Route]:
        """List every way to end short of failing, given the labels on its outgoing edges.

        If some are negative, the first is the one in which all went well.
        """
        return [Route(frozenset({UNLABELLED}))]

    def why_never(self, label: str) -> str | None:
        """Give the cause and the fix, if the node's own fields rule out this label."""
        return None

    def check(self, graph: Graph) -> Iterator[FieldDiagnostic]:
        """Yield the errors and warnings that field types alone don't find."""
        return iter(())

    def check_among(self, definition: Definition) -> Iterator[FieldDiagnostic]:
        """Check what also depends on the rest of the definition, such as loops around it."""
        return iter(())

    def check_in(self, workspace: str | None) -> Iterator[FieldDiagnostic]:
        """Check what depends on the workspace, whose slug is not always known."""
        return iter(())

    def requirements(self) -> Iterator[tuple[str, Requirement]]:
        """Yield what its workspace must have for it to run, each with the field that names it."""
        if self.connection_kinds and (name := getattr(self, "connection", None)) is not None:
            yield "connection", NeedsConnection.named(name, self.connection_kinds)

    def handed_over(self, graph: Graph) -> Mapping[Edge, Edge]:
        """Map each of its edges that counts as another node's to the edge that it becomes."""
        return {}

    def relies_on(self, definition: Definition) -> Collection[str]:
        """List the nodes whose steps it reads without a template, such as a message upstream."""
        return ()

    def takes_over_wait(
        self, before: Node, labels_before: Collection[str], labels: Collection[str]
    ) -> bool:
        """Tell whether a wait that began in another version of it ends as its edges expect."""
        endings = (before.routes(labels_before), self.routes(labels))
        return len({frozenset(route.labels for route in routes) for routes in endings}) == 1

    def local_variables(self, run: StepRun) -> Mapping[str, Any]:
        """Return the variables that only this node's templates know (see `Locals`)."""
        return {}

    def run(self, run: StepRun) -> Outcome:
        """Decide the step's outcome, with no I/O. An `EzFlowError` fails it with that code."""
        raise NotImplementedError


class Branch(Node):
    """A node that only chooses among its edges, by the value of its one template."""

    def label_for(self, value: Json, labels: Collection[str]) -> str:
        """Return the label that `value` chooses, given those on its outgoing edges."""
        raise NotImplementedError


class Container(Node):
    """A node with a body, which is a graph of its own: see `Definition.body`."""

    nodes: Annotated[list[Json], Field(min_length=1)]
    """The body, which may hold further loops."""
    edges: list[Json] | None = None
    """The body's edges, which stay inside it."""

    structural = Node.structural | {"nodes", "edges"}
    # Known in the body, and in the container's own `Late` templates.
    body_variables: ClassVar[tuple[str, ...]] = ("item", "index", "previous")

    @property
    def has_goal(self) -> bool:
        """Whether it repeats until a condition holds, and so can run out of items."""
        return False

    @property
    def tolerates_failure(self) -> bool:
        """Whether it goes on after an item has failed."""
        return False

    @property
    def cleans_up(self) -> bool:
        """Whether a failure that it catches has the Job's `onAbort` workflow run."""
        return False

    def stops_after(self, item_variables: Mapping[str, Any]) -> bool:
        """Tell whether the item that has just ended is the last to begin."""
        return False


def why_clean_up_is_unclear(on_abort: str | None, clean_up: bool | None, when: str) -> str | None:
    """Check a `cleanUp` field. Either default would be wrong: access left, or a sale undone."""
    if on_abort and clean_up is None:
        return (
            f'Say whether "{on_abort}", the onAbort workflow, runs {when}: '
            'add "cleanUp: true" or "cleanUp: false".'
        )
    if clean_up and not on_abort:
        return 'There is nothing to run: the workflow has no "onAbort".'
    return None
