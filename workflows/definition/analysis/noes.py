"""The ways in which one step can end with a "no"."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from workflows.definition.analysis.evidence import Evidence
from workflows.definition.children import ANY_OUTPUT, Questions
from workflows.definition.graph import Graph
from workflows.definition.node import Node, Route
from workflows.definition.outcomes import DONE, ERROR, EXHAUSTED, TIMEOUT, UNLABELLED
from workflows.definition.values import Json

REJECTION = "a rejection"
# Followed by the id of one of an approval's options.
OPTION = "the answer"
TIMED_OUT = "a timeout"
CHILDS_NO = 'a "no" in the child'

FAILS = frozenset({ERROR})
LABEL_DONE = f'label the edge "{DONE}" if it should be followed even then'


@dataclass(frozen=True, eq=False)
class NegativeOutcome:
    """One way in which a node can end with a "no"."""

    node: str
    # Reads on from "after", as in "a rejection".
    words: str
    # Of the edges that it follows. Just `error` if it fails the step.
    labels: frozenset[str]
    evidence: Evidence
    fixes: tuple[str, ...] = ()
    # What the step's output then holds.
    output: Mapping[str, Json] = field(default_factory=dict)
    # For a loop: the outcome of a node in its body, which the body does nothing about.
    ignored: NegativeOutcome | None = None
    # The loop's `until` tests that outcome, so it matters only in an item that satisfies the loop.
    is_retried: bool = False
    # See `Route.needs_edge`.
    needs_edge: bool = False
    # It comes from a child Job, whose own history tells whether it has happened.
    of_child: bool = False
    # The label of the edges that it follows although nobody chose that.
    unchosen_label: str = UNLABELLED

    @property
    def is_exhaustion(self) -> bool:
        return EXHAUSTED in self.labels and self.ignored is None

    def outside_in(self) -> list[NegativeOutcome]:
        """List this "no" as each enclosing loop reports it, and last as the step itself does."""
        return [self, *(self.ignored.outside_in() if self.ignored else ())]


def noes_of(
    node: Node, graph: Graph, questions_at: Callable[[str], Questions]
) -> Iterator[NegativeOutcome]:
    """Yield each "no" of a node that is not a loop, whether or not the graph handles it."""
    if node.child_call:
        yield from _child_outcomes(node, graph, questions_at(node.id))
    else:
        yield from _own_outcomes(node, graph)
    rivals = graph.rivals(node.id)
    outrun = [graph.nodes[id] for id in rivals if questions_at(id).asks]
    if outrun and not questions_at(node.id).asks and not graph.outgoing[node.id]:
        # A timer that wins and leads nowhere is a timeout that nothing deals with.
        evidence = Evidence().seen_by(set(rivals).union(*map(graph.descendants, rivals)))
        of_child = all(rival.child_call for rival in outrun)
        yield NegativeOutcome(
            node.id, TIMED_OUT, frozenset({UNLABELLED}), evidence, of_child=of_child
        )


def _own_outcomes(node: Node, graph: Graph) -> Iterator[NegativeOutcome]:
    routes = node.routes(graph.labels(node.id))
    for route in routes:
        if route.negative or (node.awaits_answer and TIMEOUT in route.labels):
            evidence = Evidence.of_step(node.id, routes[0].output, route.output)
            words = route.negative or TIMED_OUT
            yield NegativeOutcome(
                node.id,
                words,
                route.labels,
                evidence,
                route.fixes,
                route.output,
                needs_edge=route.needs_edge,
            )
    if node.awaits_answer and not any(map(_is_timeout, routes)):
        evidence = Evidence.of_step(node.id, routes[0].output, None)
        yield NegativeOutcome(node.id, TIMED_OUT, FAILS, evidence)


def _child_outcomes(node: Node, graph: Graph, child: Questions) -> Iterator[NegativeOutcome]:
    completed, *timed_out = node.routes(graph.labels(node.id))
    evidence = Evidence.of_child(node.id, ANY_OUTPUT)
    no = NegativeOutcome(node.id, CHILDS_NO, completed.labels, evidence, of_child=True)
    for telling in sorted(child.telling) if child.completes_on_no else ():
        yield replace(no, evidence=Evidence.of_child(node.id, telling), fixes=(LABEL_DONE,))
    if child.asks:
        yield from (replace(no, words=TIMED_OUT, labels=route.labels) for route in timed_out)
        yield replace(no, labels=FAILS, evidence=no.evidence.failing().seen_by([node.id]))


def _is_timeout(route: Route) -> bool:
    return TIMEOUT in route.labels or route.output.get("timedOut") is True
