"""What the analysis of saving can tell about a half-typed definition: labels and variables."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from pydantic import ValidationError

from workflows.definition.analysis.dataflow import ANY_KEY, Dataflow
from workflows.definition.checks.diagnostics import Diagnostics, Place
from workflows.definition.checks.draft import Draft, UnknownKind, entries, read_draft
from workflows.definition.checks.references import JOB_NAMES
from workflows.definition.fields import label_text
from workflows.definition.form_fields import shape_of_form
from workflows.definition.inputs import InputField
from workflows.definition.node import Branch, Container, Node, Route
from workflows.definition.outcomes import ERROR, TIMEOUT, UNLABELLED
from workflows.definition.registry import node_kinds
from workflows.definition.shapes import UNKNOWN, Shape, record
from workflows.definition.slots import Path, Slot
from workflows.definition.values import Json


class _Unreported(Diagnostics):
    def add_error(self, place: Place, message: str) -> None:
        """Drop the error. Half-typed text has any number, and none may end the reading."""


class Survey:
    def __init__(self, data: Json) -> None:
        data = data if isinstance(data, dict) else {}
        self._inputs = list(_valid_inputs(data))
        # One mistake in the header, or one misspelt field, would leave far more in doubt.
        header = {"slug": "draft", "inputs": [written for written, _ in self._inputs] or None}
        readable = header | {"nodes": _nodes_of(data), "edges": entries(data, "edges")}
        draft = read_draft(readable, _Unreported(lambda _: None))
        self._draft: Draft = draft or Survey({})._draft
        self.definition = self._draft.definition

    @cached_property
    def _dataflow(self) -> Dataflow:
        return Dataflow(self.definition, self._draft.doubtful)

    def node_at(self, path: Path) -> Node | None:
        """Find the innermost node that holds `path`."""
        places = self._draft.places.items()
        ids = [id for id, place in places if path[: len(place.path)] == place.path]
        return self.definition.node(ids[-1]) if ids else None

    def slot_at(self, node: Node, path: Path) -> Slot | None:
        within = path[len(self._draft.places[node.id].path) :]
        return next((slot for slot in self._draft.slots[node.id] if slot.path == within), None)

    def routes(self, node: Node) -> list[Route]:
        """List the ways in which a node may end, with the edges that it has or could have."""
        labels = self.definition.graph_of(node.id).labels(node.id)
        for each in (node, type(node).model_construct(id=node.id, type=node.type)):
            # A node with a mistake lacks its fields. Then its kind's defaults stand in.
            with suppress(AttributeError):
                if not isinstance(each, UnknownKind):
                    more = each.routes({*labels, *([TIMEOUT] if node.waits else [])})
                    return [*each.routes(labels), *more, *each.routes(())]
        return []

    def labels(self, node: Node) -> list[str]:
        routes = self.routes(node)
        labels = [label for route in routes for label in sorted(route.labels)]
        if isinstance(node, Branch):
            traces = self._dataflow.traces[node.id].values()
            choices = (choice for each in traces for choice in each.result.choices or ())
            cases = [label_text(choice) for choice in choices if choice is not None]
            labels = [*(node.label_for(case, cases) for case in cases), *labels]
        can_fail = routes and not node.races
        labels += [ERROR] if can_fail else []
        return [label for label in dict.fromkeys(labels) if label != UNLABELLED]

    def start_variables(self) -> dict[str, Shape]:
        """Return the variables that are known before any step has run."""
        inputs = shape_of_form([field for _, field in self._inputs])
        return {"input": inputs, "context": UNKNOWN, "job": record(*JOB_NAMES)}

    def end_variables(self) -> dict[str, Shape]:
        """Return the variables of the workflow's `output`."""
        return self._variables_after(list(self.definition.graph.nodes))

    def variables(self, reader: Node, slot: Slot | None) -> dict[str, Shape]:
        """Return the variables of one of a node's templates."""
        definition = self.definition
        late = bool(slot and slot.treatment.late and isinstance(reader, Container))
        ids = [id for id in definition.ids if definition.sees(reader.id, id, late)]
        graph = definition.graph_of(reader.id)
        if not graph.incoming[reader.id]:
            # Its edge is often written last, so offer the steps that it could come to follow.
            later = {reader.id, *graph.descendants(reader.id)}
            ids += [id for id in graph.nodes if id not in later]
        variables = self._variables_after(ids)
        for loop in [*definition.enclosing(reader.id), *([reader.id] if late else [])][-1:]:
            variables |= dict.fromkeys(Container.body_variables, UNKNOWN)
            variables |= self._dataflow.loop_variables(loop)
        return variables | dict.fromkeys(slot.treatment.local_names if slot else (), UNKNOWN)

    def _variables_after(self, ids: list[str]) -> dict[str, Shape]:
        steps = {id: self._output(self.definition.node(id)) for id in ids}
        context = {
            key: steps[id].member(key) or UNKNOWN
            for key, writers in self._dataflow.writers.items()
            for id in writers
            if id in steps and key != ANY_KEY
        }
        return {"steps": Shape(steps)} | self.start_variables() | {"context": Shape(context)}

    def _output(self, node: Node) -> Shape:
        shape = self._dataflow.output_of(node.id) or record(*node.outputs or ())
        members: Mapping[str, Shape] = shape.members or {}
        can_have_failed = ERROR in self.definition.graph_of(node.id).labels(node.id)
        return Shape({name: m for name, m in members.items() if name != ERROR or can_have_failed})


def _valid_inputs(data: dict[str, Json]) -> Iterator[tuple[Json, InputField]]:
    for written in entries(data, "inputs"):
        name = written.get("name") if isinstance(written, dict) else None
        for attempt in (written, {"name": name, "type": "json"}):
            with suppress(ValidationError):
                yield attempt, InputField.model_validate(attempt)
                break


def _nodes_of(owner: Json) -> list[Json]:
    return [_without_unknown_fields(node) for node in entries(owner, "nodes")]


def _without_unknown_fields(node: Json) -> Json:
    kind = node_kinds().get(str(node.get("type"))) if isinstance(node, dict) else None
    if kind is None:
        return node
    known = {field.alias for field in kind.model_fields.values()}
    kept = {name: value for name, value in node.items() if name in known}
    return kept | {"nodes": _nodes_of(kept)} if "nodes" in kept else kept
