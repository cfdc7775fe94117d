from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from workflows.definition.fields import (
    Condition,
    Integer,
    Late,
    Templated,
    TemplatedJson,
    is_literal,
)
from workflows.definition.graph import Graph
from workflows.definition.node import Container, Remark, StepRun
from workflows.definition.outcomes import Failed, Repeat
from workflows.definition.registry import node_kinds, register_node
from workflows.definition.resolving import render_late
from workflows.definition.values import Json

MAX_ITEMS = 10_000
MAX_BATCH_SIZE = 1_000


@register_node("FOR_EACH")
class ForEach(Container):
    """Runs its body once for each item, `batchSize` items at a time."""

    items: Templated[Annotated[list[TemplatedJson], Field(max_length=MAX_ITEMS)]]
    """The body sees each as `item`."""
    batch_size: Templated[Annotated[Integer, Field(ge=1, le=MAX_BATCH_SIZE)]] = 1
    """How many items go at once."""
    allow_waits: bool = False
    """Lets a loop whose `batchSize` is above 1 hold waits."""
    until: Annotated[Condition, Late] | None = None
    """Tested after each item that succeeds. Once it is true, no further item begins."""
    on_item_error: Literal["fail", "continue"] = "fail"
    """Whether a failed item fails the loop, or has its error as its result."""

    outputs = ("results",)

    def check(self, graph: Graph) -> Iterator[Remark]:
        if is_literal(self.batch_size) and (refusal := self._refusal_to_wait()):
            yield Remark("batchSize", refusal)

    def run(self, run: StepRun) -> Repeat | Failed:
        if refusal := self._refusal_to_wait():
            return Failed("invalid_value", refusal)
        return Repeat(len(self.items), self.batch_size, self.on_item_error == "continue")

    def stops_after(self, item_variables: Mapping[str, Any]) -> bool:
        return render_late(self.until, item_variables) is True

    def _refusal_to_wait(self) -> str | None:
        if self.batch_size == 1 or self.allow_waits:
            return None
        for wait_id in _waits_among(self.nodes):
            return (
                f'"{wait_id}" waits, and this loop runs {self.batch_size} items at once. Set the '
                'batch size to 1, or set "allowWaits: true" to let each item wait on its own.'
            )
        return None


def _waits_among(nodes: Json) -> Iterator[str]:
    """As written, so it must bear with a body that has faults of its own."""
    for node in nodes if isinstance(nodes, list) else ():
        if isinstance(node, dict):
            kind = node_kinds().get(str(node.get("type")))
            if kind and kind.waits:
                yield str(node.get("id"))
            yield from _waits_among(node.get("nodes"))
