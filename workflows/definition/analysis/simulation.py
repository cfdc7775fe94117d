"""Simulates a run in which only some steps' endings are known, to see what templates give."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from liquid.expression import Expression

from workflows.definition.analysis.noes import NegativeOutcome
from workflows.definition.analysis.ordering import walk
from workflows.definition.graph import Edge, Graph
from workflows.definition.node import Branch, Container, Node, Route
from workflows.definition.outcomes import ERROR
from workflows.definition.slots import Path
from workflows.definition.templates import Template, TemplateError
from workflows.definition.templates.expressions import Operation
from workflows.definition.templates.parsing import parse
from workflows.definition.templates.runtime import ABSENT, Scope
from workflows.definition.templates.template import lone_output
from workflows.definition.values import Json

_UNKNOWN = object()
# A scope needs a template, which one part of a condition does not have.
_NO_TEMPLATE = parse("")


class UnknownError(Exception):
    """A template has read what only a real Job could tell."""


@dataclass(frozen=True, eq=False)
class Partial(Mapping[str, Any]):
    """An object of which some members are known, and some are known to be missing."""

    known: Mapping[str, Any] = field(default_factory=dict)
    missing: Collection[str] = ()

    def __getitem__(self, key: str) -> Any:
        if key in self.missing:
            raise KeyError(key)
        if (value := self.known.get(key, _UNKNOWN)) is _UNKNOWN:
            raise UnknownError
        return value

    def __iter__(self) -> Iterator[str]:
        raise UnknownError

    def __len__(self) -> int:
        raise UnknownError


class Ending(NamedTuple):
    """How a step ends, if it runs."""

    labels: frozenset[str]
    output: Partial = Partial()
    # Labels that it may follow besides.
    perhaps: frozenset[str] = frozenset()

    @classmethod
    def by(cls, route: Route) -> Ending:
        return cls(route.labels, Partial(route.output))

    @classmethod
    def after(cls, no: NegativeOutcome, graph: Graph) -> tuple[Ending, Ending]:
        """Return the step's ending with a yes, and with this "no"."""
        node = graph.nodes[no.node]
        yes = cls.by(node.routes(graph.labels(node.id))[0])
        if ERROR in no.labels:
            return yes, cls(no.labels, Partial(missing=node.output_names() or ()))
        if node.child_call and no.evidence.sampled:
            good, bad = (_of_child(each["output"]) for each in no.evidence.examples[0])
            return cls(yes.labels, good), cls(no.labels, bad)
        return yes, cls(no.labels, Partial(no.output))


def _of_child(output: Json) -> Partial:
    return Partial({"output": Partial(output) if isinstance(output, dict) else output})


class Simulation:
    """A run of `graph` in which the step `sure` runs, and wins its race.

    A step that has an entry in `endings` gives that output, unless it is surely skipped.
    """

    def __init__(self, graph: Graph, endings: Mapping[str, Ending], sure: str) -> None:
        self._graph = graph
        self._ended: dict[str, Ending] = {}
        self._steps: dict[str, Partial] = {}
        self._context: dict[str, Any] = {}
        self._unwritten: set[str] = set()
        self._skipped: set[str] = set()
        # False if the other endings keep `sure` from running.
        self.is_possible = True
        # It surely ends in a failure that nothing in the graph catches.
        self.fails = False
        for id in walk(graph).order:
            runs = self._is_reached(id)
            if id == sure:
                self.is_possible, runs = runs is not False, True
            elif runs is not False and (rivals := graph.rivals(id)):
                runs = False if sure in rivals else None
            self._run_node(graph.nodes[id], runs, endings.get(id))

    @property
    def steps(self) -> Partial:
        return Partial(self._steps, self._skipped)

    @property
    def unsure(self) -> set[str]:
        """The steps that may or may not run."""
        return self._ended.keys() - self._steps.keys()

    @property
    def variables(self) -> Partial:
        # A Job may begin with any `context`, but hardly with a key that a SET is there to write.
        context = Partial(self._context, self._unwritten - self._context.keys())
        return Partial({"steps": self.steps, "context": context})

    @property
    def variables_at_end(self) -> Partial:
        """What `output` sees: what a skipped step would have given reads as null."""
        steps = dict.fromkeys(self._skipped, ABSENT) | self._steps
        context = dict.fromkeys(self._unwritten, ABSENT) | self._context
        return Partial({"steps": Partial(steps), "context": Partial(context)})

    def may_give(self, condition: Template) -> set[bool]:
        """Find the values that a condition may have. There are none if it surely raises."""
        lone = lone_output(condition.nodes)
        assert lone
        return self._truths(lone.inner)

    def _truths(self, expression: Expression) -> set[bool]:
        name = expression.token.value if isinstance(expression, Operation) else ""
        if name == "not":
            (negated,) = expression.children()
            return {not value for value in self._truths(negated)}
        if name in ("and", "or"):
            decisive, found = name == "or", set[bool]()
            for operand in map(self._truths, expression.children()):
                found |= operand & {decisive}
                if (not decisive) not in operand:
                    return found
            return found | {not decisive}
        try:
            value = expression.evaluate(Scope(_NO_TEMPLATE, self.variables))
        except UnknownError:
            return {True, False}
        except TemplateError:
            return set()
        return {value} if isinstance(value, bool) else set()

    def _is_reached(self, id: str) -> bool | None:
        """Tell whether the node is reached, or return None if that is unknown."""
        taken = [self._is_taken(edge) for edge in self._graph.incoming[id]] or [True]
        decisive = self._graph.nodes[id].join != "all"
        if decisive in taken:
            return decisive
        return None if None in taken else not decisive

    def _is_taken(self, edge: Edge) -> bool | None:
        if (ending := self._ended.get(edge.source)) is None:
            return False
        return edge.label in ending.labels or (None if edge.label in ending.perhaps else False)

    def _run_node(self, node: Node, runs: bool | None, given: Ending | None) -> None:
        keys = node.output_names() if node.writes_context else ()
        if runs is False:
            self._skipped.add(node.id)
            self._unwritten.update(keys or ())
            return
        labels = self._graph.labels(node.id)
        ending = given or self._ending_of(node, labels)
        if runs and ERROR in ending.labels and ERROR not in labels:
            self.fails = True
        if runs or given:
            self._steps[node.id] = ending.output
        if keys is None:
            self._context = dict.fromkeys([*self._context, *self._unwritten], _UNKNOWN)
        for key in keys or ():
            self._context[key] = ending.output.known.get(key, _UNKNOWN) if runs else _UNKNOWN
        self._ended[node.id] = (
            ending if runs else Ending(frozenset(), perhaps=ending.labels | ending.perhaps)
        )

    def _ending_of(self, node: Node, labels: Collection[str]) -> Ending:
        ways = [route.labels for route in node.routes(labels)] or [frozenset({ERROR})]
        output: dict[str, Any] = {}
        if isinstance(node, Branch) and node.slots and (values := self._tested(node)):
            ways = [frozenset({node.label_for(value, labels)}) for value in values]
            output = dict.fromkeys(node.outputs or (), values[0]) if len(values) == 1 else {}
        elif ERROR in labels:
            ways.append(frozenset({ERROR}))
        elif node.writes_context and isinstance(written := node.source.inputs["values"], dict):
            for key, value in written.items():
                with suppress(UnknownError, TemplateError):
                    output[key] = render_field(node, ("values", key), value, self.variables)
        return Ending(frozenset.intersection(*ways), Partial(output), frozenset().union(*ways))

    def _tested(self, test: Branch) -> list[Json]:
        """List the values that an IF or a SWITCH may test, if they can be told."""
        template = test.slots[0].template
        if (lone := lone_output(template.nodes)) and isinstance(lone.inner, Operation):
            return list(self._truths(lone.inner))
        with suppress(UnknownError, TemplateError):
            return [template.render(self.variables)]
        return []


def simulate(graph: Graph, id: str, ending: Ending, *others: Mapping[str, Ending]) -> Simulation:
    """Simulate a step's ending, with the first set of `others` that lets the step run, if any."""
    tries = (Simulation(graph, {**each, id: ending}, id) for each in others)
    return next((it for it in tries if it.is_possible), None) or Simulation(graph, {id: ending}, id)


def answers(graph: Graph, ids: Collection[str], *, approving: bool) -> dict[str, Ending]:
    """Map each approval among these nodes to its ending when it is approved, or when rejected."""
    routes = {
        id: graph.nodes[id].routes(graph.labels(id)) for id in ids if graph.nodes[id].approves
    }
    return {
        id: Ending.by(next(route for route in ways if bool(route.negative) != approving))
        for id, ways in routes.items()
    }


def render_field(node: Node, path: Path, written: Json, variables: Partial) -> Any:
    """Render a part of a node's field as it was written, with templates anywhere in it."""
    if isinstance(written, dict):
        return {k: render_field(node, (*path, k), v, variables) for k, v in written.items()}
    if isinstance(written, list):
        return [render_field(node, (*path, n), v, variables) for n, v in enumerate(written)]
    slot = next((slot for slot in node.slots if slot.path == path), None)
    if slot is None:
        return written
    lone = lone_output(slot.template.nodes)
    # A copy of a whole output is as partly known as the output itself.
    if node.writes_context and lone:
        value = lone.inner.evaluate(Scope(_NO_TEMPLATE, variables))
        if isinstance(value, Partial):
            return value
    return slot.template.render(variables)


def until_of(loop: Container) -> Template:
    return next(slot.template for slot in loop.slots if slot.treatment.late)
