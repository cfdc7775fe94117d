"""Follows values from step to step, through `steps`, `context` and a loop's `results`."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from workflows.definition.analysis.ordering import walk
from workflows.definition.analysis.tracing import Trace, trace
from workflows.definition.document import Header
from workflows.definition.form_fields import shape_of_form
from workflows.definition.graph import Definition, Graph
from workflows.definition.node import Container, Node
from workflows.definition.outcomes import ERROR
from workflows.definition.shapes import UNKNOWN, Origin, Shape, contents_of, record
from workflows.definition.slots import Path, Slot
from workflows.definition.values import Json

# Stands for any key of `context`: written by a SET whose names are templated, or read with all.
ANY_KEY = "*"

_ERROR = record("code", "message", "nodeId")
_ITEM_ERROR = record("code", "message", "nodeId", "status", "body")
_TRACED = ("steps", "context", "item", "previous")


class Dataflow:
    """Traces every template. Nothing is assumed of the `unknown` nodes, which have errors."""

    def __init__(self, definition: Definition, unknown: Collection[str] = ()) -> None:
        self._definition, self._unknown = definition, unknown
        self._outputs: dict[str, Shape] = {}
        self._loop_variables: dict[str, Mapping[str, Shape]] = {}
        # The SET nodes that write each key of `context`, upstream ones first.
        self.writers: dict[str, list[str]] = defaultdict(list)
        self.traces: dict[str, dict[Path, Trace]] = defaultdict(dict)
        self._input = input_shapes(definition.header)
        self._traced = {*_TRACED, *self._input}
        self._visit(definition.graph, {})

    def output_of(self, id: str) -> Shape | None:
        """Return the shape of the node's output, or None if the node has errors."""
        return self._outputs.get(id)

    def loop_variables(self, id: str) -> Mapping[str, Shape]:
        """Return what the loop gives to its body, or nothing if the loop has errors."""
        return self._loop_variables.get(id, {})

    def origins(self, id: str) -> frozenset[Origin]:
        """Return the outputs that the node's templates depend on."""
        return contents_of(each.result for each in self.traces[id].values())

    def late_origins(self, loop: Container) -> frozenset[Origin]:
        """Return the outputs that a loop's `until` depends on."""
        traces = self.traces[loop.id]
        late = (slot.path for slot in loop.slots if slot.treatment.late and slot.path in traces)
        return contents_of(traces[path].result for path in late)

    def trace_at_end(self, slot: Slot) -> Trace:
        """Trace a template of `output`, which sees every step outside a loop."""
        nodes = self._definition.graph.nodes
        steps = {id: self._outputs[id] for id in _named(slot, "steps", self._outputs)}
        context = {}
        for key in _named(slot, "context", self.writers):
            writers = [id for id in self.writers[key] if id in nodes]
            shapes = [self._outputs[id].member(key) or UNKNOWN for id in writers]
            context[key] = shapes[0] if len(shapes) == 1 else Shape(origins=contents_of(shapes))
        roots = {"steps": Shape(steps, True), "context": Shape(context, True)}
        return trace(slot.template, self._input | roots)

    def writers_of(self, key: str) -> list[str]:
        return [*self.writers.get(key, ()), *self.writers.get(ANY_KEY, ())]

    def _visit(self, graph: Graph, variables: Mapping[str, Shape]) -> None:
        for node in map(graph.nodes.__getitem__, walk(graph).order):
            if node.id in self._unknown:
                continue
            self._trace(node, variables, late=False)
            known: dict[str, Shape] = {}
            if isinstance(node, Container):
                known["results"] = Shape(element=self._visit_body(node))
            elif node.writes_context:
                values = self._shape_of(node.id, node.source.inputs["values"], ("values",))
                known |= values.members or {}
                for key in [ANY_KEY] if (keys := node.output_names()) is None else keys:
                    self.writers[key].append(node.id)
            self._outputs[node.id] = self._output(node, known)

    def _visit_body(self, loop: Container) -> Shape:
        """Trace a loop's body, and return the shape of one item's result."""
        body = self._definition.body(loop.id)
        items = self.traces[loop.id].get(("items",), Trace(UNKNOWN)).result
        # The item before is another run of the same nodes, so it says nothing of this one's.
        earlier = {id: self._declared(node) for id, node in body.nodes.items()}
        variables = {"item": items.any_member(), "previous": Shape(earlier | {ERROR: _ITEM_ERROR})}
        self._loop_variables[loop.id] = variables
        self._visit(body, variables)
        self._trace(loop, variables, late=True)
        steps = {id: self._outputs.get(id, UNKNOWN) for id in body.nodes}
        return Shape(steps | {ERROR: _ITEM_ERROR.depending_on([Origin(loop.id, ERROR)])})

    def _trace(self, node: Node, variables: Mapping[str, Shape], *, late: bool) -> None:
        for slot in node.slots:
            paths = slot.template.references
            # Only a loop's late templates see more than its others do.
            is_late = slot.treatment.late and isinstance(node, Container)
            if is_late == late and any(path[0] in self._traced for path in paths):
                steps = {id: self._outputs[id] for id in _named(slot, "steps", self._outputs)}
                keys = _named(slot, "context", self.writers)
                context = {key: self._context(node, key, late) for key in keys}
                roots = {"steps": Shape(steps, True), "context": Shape(context, True)}
                known = {**self._input, **variables, **roots}
                self.traces[node.id][slot.path] = trace(slot.template, known)

    def _context(self, reader: Node, key: str, late: bool) -> Shape:
        """Return the shape of `context.key`, from the SET nodes that may have written it last."""
        definition = self._definition
        before = [id for id in self.writers[key] if definition.sees(reader.id, id, late)]
        last: list[str] = []
        for id in reversed(before):
            if not any(definition.sees(later, id) for later in last):
                last.append(id)
        shapes = [self._outputs[id].member(key) or UNKNOWN for id in last]
        return shapes[0] if len(before) == 1 else Shape(origins=contents_of(shapes))

    def _shape_of(self, id: str, value: Json, path: Path) -> Shape:
        """Return the shape of a field as it was written, with templates anywhere in it."""
        if isinstance(value, dict):
            return Shape({key: self._shape_of(id, v, (*path, key)) for key, v in value.items()})
        if isinstance(value, list):
            parts = (self._shape_of(id, item, (*path, n)) for n, item in enumerate(value))
            return Shape(origins=contents_of(parts))
        return self.traces[id].get(path, Trace(UNKNOWN)).result

    def _declared(self, node: Node) -> Shape:
        """Return the shape of the node's output as its kind declares it."""
        if node.id in self._unknown or (names := node.output_names()) is None:
            return UNKNOWN
        routes = node.routes(self._definition.graph_of(node.id).labels(node.id))
        members = {
            name: Shape(choices=tuple(dict.fromkeys(route.output[name] for route in routes)))
            if routes and all(name in route.output for route in routes)
            else UNKNOWN
            for name in names
        }
        return Shape({ERROR: _ERROR} | members | dict(node.output_shapes()))

    def _output(self, node: Node, known: Mapping[str, Shape]) -> Shape:
        declared = self._declared(node).members
        if declared is None:
            copied = self.origins(node.id) if node.writes_context else frozenset()
            return Shape(origins=copied | {Origin(node.id, ANY_KEY)}, step=node.id)
        members = {
            name: shape.depending_on([Origin(node.id, name)])
            for name, shape in {**declared, **known}.items()
        }
        return Shape(members, step=node.id)


def input_shapes(header: Header) -> dict[str, Shape]:
    """Return the variable `input`, if the workflow declares what it holds."""
    return {} if header.inputs is None else {"input": shape_of_form(header.inputs)}


def _named(slot: Slot, root: str, known: Collection[str]) -> Iterator[str]:
    """Yield those of `known` that the template may read under `root`."""
    for path in slot.template.references:
        if path[0] == root:
            yield from (name for name in path[1:2] or list(known) if name in known)
