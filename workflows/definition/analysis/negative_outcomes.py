"""The rule that nothing acts on a "no": a rejection, a timeout, or a loop that ran out.

An unlabelled edge is followed after a "no" too. Beyond such an edge only SET nodes may run until an
IF or a SWITCH has tested the outcome, and on a path with no test each SET must record it. A "no"
that a loop's body ignores counts as the loop's own. A `satisfied` edge is like an unlabelled one if
`until` may be true after both an approval and its "no". Saving refuses each breach of the rule. For
a version that was stored with one, the engine fails the step instead.

Two more may run untested: a node that only reads, and a RESPOND that reports the outcome.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from workflows.definition.analysis.dataflow import Dataflow
from workflows.definition.analysis.evidence import Evidence
from workflows.definition.analysis.noes import (
    CHILDS_NO,
    FAILS,
    LABEL_DONE,
    OPTION,
    REJECTION,
    NegativeOutcome,
    noes_of,
)
from workflows.definition.analysis.onward_paths import OnwardPaths, witnesses_of
from workflows.definition.analysis.satisfying_noes import SatisfyingNoes
from workflows.definition.analysis.simulation import until_of
from workflows.definition.children import ANY_OUTPUT, ChildCall, Questions, Telling
from workflows.definition.error_messages import quoted
from workflows.definition.graph import Definition, Edge, Graph
from workflows.definition.node import Branch, Container, Node
from workflows.definition.outcomes import DONE, ERROR, EXHAUSTED, SATISFIED, UNLABELLED

_LABEL_AN_ENDING = f'label the edge "{SATISFIED}" or "{EXHAUSTED}" (or "{DONE}", for both)'


@dataclass(frozen=True)
class Breach:
    outcome: NegativeOutcome
    # The edges that lead on from it before anything has tested it.
    edges: frozenset[Edge]
    # The nodes along them that may not run there, the nearest first.
    offenders: Sequence[str]


class NegativeOutcomes:
    """Finds the rule's breaches. The `unknown` nodes have errors, and count as tests.

    `of_child` tells what a child asks. By default, any child may end on a "no".
    """

    def __init__(
        self,
        definition: Definition,
        unknown: Collection[str] = (),
        of_child: Callable[[ChildCall], Questions] = lambda _: Questions(True, True, True),
    ) -> None:
        self._definition, self._unknown, self._of_child = definition, unknown, of_child
        # Every way in which a step can itself end with a "no", dealt with or not.
        self.outcomes: list[NegativeOutcome] = []
        self.dataflow = Dataflow(definition, unknown)
        self.paths = OnwardPaths(self.dataflow, unknown)
        self._satisfying = SatisfyingNoes(definition, self.dataflow, self.questions_at, unknown)
        self.breaches: list[Breach] = []
        self.by_offender: dict[str, list[Breach]] = defaultdict(list)
        # Loops that stand between their items' answers and what follows, and so must have items.
        self.gates: set[str] = set()
        # Loops that can be rejected as a whole, by a FAIL node or by a test of their results.
        self._vetoed: set[str] = set()
        # For each loop, the steps that an IF or a SWITCH reads along with the loop's results.
        self._tested_results: dict[str, set[str]] = defaultdict(set)
        for id in definition.ids:
            if isinstance(definition.node(id), Branch):
                origins = self.dataflow.origins(id)
                for loop in (origin.step for origin in origins if origin.output == "results"):
                    self._tested_results[loop].update(origin.step for origin in origins)
        self._unhandled(definition.graph)

    def questions_at(self, id: str) -> Questions:
        """Tell what the node asks, itself or through the child that it waits for."""
        node = self._definition.node(id)
        if call := node.child_call:
            return self._of_child(call) if call.awaited else Questions()
        return Questions(asks=node.awaits_answer, approves=node.approves)

    def _unhandled(self, graph: Graph) -> list[NegativeOutcome]:
        """Note the graph's breaches. Returns the outcomes that nothing in it deals with."""
        left = []
        for node in graph.nodes.values():
            if node.id not in self._unknown:
                for outcome in self._outcomes(node, graph):
                    if outcome.is_exhaustion or not isinstance(node, Container):
                        self.outcomes.append(outcome)
                    left += self._follow(outcome, graph)
                if isinstance(node, Container) and SATISFIED in graph.labels(node.id):
                    for outcome in self._satisfying.of(node):
                        self._note_breach(outcome, graph)
        # A loop with `until` passes a "no" on for each of its endings. Unless those that look alike
        # from outside count once, they double at each level of nesting.
        distinct = {(each.ignored or each, each.evidence.witnesses): each for each in left}
        return list(distinct.values())

    def _outcomes(self, node: Node, graph: Graph) -> Iterator[NegativeOutcome]:
        if isinstance(node, Container):
            return self._loop_outcomes(node, graph)
        return noes_of(node, graph, self.questions_at)

    def _loop_outcomes(self, loop: Container, graph: Graph) -> Iterator[NegativeOutcome]:
        body, goal = self._definition.body(loop.id), self.dataflow.late_origins(loop)
        ends = frozenset({UNLABELLED, DONE, EXHAUSTED} if loop.has_goal else {UNLABELLED, DONE})
        fixes = (_LABEL_AN_ENDING if loop.has_goal else LABEL_DONE,)
        unhandled = self._unhandled(body)
        is_gate = loop.id in self._vetoed
        for inner in unhandled:
            words = inner.words if inner.ignored else f"{inner.words} at {quoted(inner.node)}"
            outcome = NegativeOutcome(
                loop.id,
                words,
                FAILS,
                inner.evidence.in_results(loop.id),
                fixes,
                ignored=inner,
                of_child=inner.of_child,
            )
            if ERROR in inner.labels and not loop.tolerates_failure:
                yield outcome
                continue
            is_gate = True
            outcome = replace(outcome, labels=ends, is_retried=inner.evidence.is_read_by(goal))
            yield outcome
            if loop.has_goal and not (outcome.is_retried and self.asks_again(loop, inner)):
                yield replace(outcome, labels=frozenset({UNLABELLED, DONE, SATISFIED}))
        if loop.has_goal:
            retried = [each.evidence for each in unhandled if each.evidence.is_read_by(goal)]
            evidence = Evidence.of_goal(goal, body, retried)
            yield NegativeOutcome(loop.id, "the loop has run out of items", ends, evidence, fixes)
        if loop.has_goal or (is_gate and self._has_successor(loop.id)):
            self.gates.add(loop.id)
            evidence = Evidence(witnesses=frozenset({loop.id, *graph.descendants(loop.id)}))
            yield NegativeOutcome(loop.id, "an empty list of items", FAILS, evidence)

    def asks_again(self, loop: Container, inner: NegativeOutcome) -> bool:
        """Tell whether the loop's `until` is surely not true after this "no"."""
        if ERROR in inner.labels:
            return True
        results = inner.evidence.try_out(until_of(loop), self.dataflow.late_origins(loop))
        return results is not None and not any(no for _, no in results)

    def _has_successor(self, id: str) -> bool:
        definition = self._definition
        return any(
            definition.graph_of(each).outgoing[each] for each in (id, *definition.enclosing(id))
        )

    def _note_breach(self, outcome: NegativeOutcome, graph: Graph) -> None:
        """Note what would run after it, untested, along the edges that nobody chose for it."""
        labels = outcome.labels & {outcome.unchosen_label}
        unchosen = [edge for edge in graph.outgoing[outcome.node] if edge.label in labels]
        edges, _, untested = self.paths.untested(outcome, unchosen, graph)
        if offenders := self.paths.offenders(outcome, untested, graph):
            breach = Breach(outcome, frozenset(edges), offenders)
            self.breaches.append(breach)
            for id in offenders:
                self.by_offender[id].append(breach)

    def _follow(self, outcome: NegativeOutcome, graph: Graph) -> list[NegativeOutcome]:
        """Note the breach that it leads to, if any. Returns what a loop around must deal with."""
        taken = [edge for edge in graph.outgoing[outcome.node] if edge.label in outcome.labels]
        self._note_breach(outcome, graph)
        loops = self._definition.enclosing(outcome.node)
        if not loops:
            return []
        # `answered` is followed after a yes too, so only a test beyond it deals with the "no".
        shared = [edge for edge in taken if not edge.label or _follows_approval(edge, graph)]
        has_own_edge = len(shared) < len(taken)
        if outcome.needs_edge:
            has_own_edge = any(self.paths.surely_fails(edge.target, graph) for edge in taken)
        _, tests, _ = self.paths.untested(outcome, shared, graph)
        evidence = outcome.evidence.seen_by(witnesses_of(outcome, tests, graph))
        reached = {id for edge in taken for id in (edge.target, *graph.descendants(edge.target))}
        left = [
            NegativeOutcome(id, outcome.words, FAILS, evidence.failing(), of_child=outcome.of_child)
            for id in sorted(reached)
            if id not in self._unknown and not graph.nodes[id].routes(graph.labels(id))
        ]
        if outcome.words.startswith((REJECTION, OPTION, CHILDS_NO)):
            steps = reached | {outcome.node} | evidence.witnesses
            self._vetoed.update(id for id in loops if left or steps & self._tested_results[id])
        is_handled = has_own_edge or any(
            id in self._unknown or self.paths.acts_on(outcome, id, graph) for id in tests
        )
        return left if is_handled else [*left, replace(outcome, evidence=evidence)]


def _follows_approval(edge: Edge, graph: Graph) -> bool:
    node = graph.nodes[edge.source]
    return node.approves and edge.label in node.routes(graph.labels(node.id))[0].labels


@lru_cache(maxsize=256)
def negative_outcomes_of(
    definition: Definition, known: frozenset[tuple[str, Telling]] = frozenset()
) -> NegativeOutcomes:
    """Analyse a stored version, in which any child may say no.

    `known` has the nodes whose children have done so, each with what showed it.
    """

    def of_child(call: ChildCall) -> Questions:
        telling = frozenset(each for id, each in known if id == call.node)
        return Questions(True, True, True, telling or frozenset({ANY_OUTPUT}))

    return NegativeOutcomes(definition, of_child=of_child)
