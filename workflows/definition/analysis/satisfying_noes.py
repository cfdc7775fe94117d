"""Finds each "no" in a loop's body, at any depth, that may satisfy the loop just as a yes does."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

from workflows.definition.analysis.dataflow import Dataflow
from workflows.definition.analysis.evidence import FAILED_ITEM, Evidence
from workflows.definition.analysis.noes import FAILS, TIMED_OUT, NegativeOutcome, noes_of
from workflows.definition.analysis.onward_paths import OnwardPaths, witnesses_of
from workflows.definition.analysis.simulation import (
    Ending,
    Partial,
    Simulation,
    answers,
    simulate,
    until_of,
)
from workflows.definition.children import Questions
from workflows.definition.error_messages import quoted
from workflows.definition.graph import Definition, Graph
from workflows.definition.node import Container, Node
from workflows.definition.outcomes import DONE, ERROR, EXHAUSTED, SATISFIED, UNLABELLED
from workflows.definition.shapes import Origin

_FIXES = ('make "until" false after that answer', "lead that answer to a FAIL inside the loop")
# An `until` may count an inner loop's answers, so it is tried on lists of each of these lengths.
_LENGTHS = (1, 2, 3, 25)


class _Case(NamedTuple):
    """A "no" of one node, with its endings after a yes and after that "no", for each length."""

    no: NegativeOutcome
    endings: list[tuple[Ending, Ending]]


class SatisfyingNoes:
    def __init__(
        self,
        definition: Definition,
        dataflow: Dataflow,
        questions_at: Callable[[str], Questions],
        unknown: Collection[str],
    ) -> None:
        self._definition, self._dataflow = definition, dataflow
        self._questions_at, self._unknown = questions_at, unknown
        self._paths = OnwardPaths(dataflow, unknown)

    def of(self, loop: Container) -> Iterator[NegativeOutcome]:
        if self._unknown or not loop.has_goal:
            return
        body = self._definition.body(loop.id)
        for case in self._cases(body):
            if self._paths.leads_to_fail(case.no, body):
                continue
            items = self._items(loop, case)
            noes = [no for yes, no in items if True in yes.may_give(until_of(loop))]
            if noes and all(True in _until_after(loop, no) for no in noes):
                outcome = _passed_on(loop, case.no, frozenset({SATISFIED}), body)
                yield replace(outcome, fixes=_FIXES, is_retried=True, unchosen_label=SATISFIED)

    def _cases(self, graph: Graph) -> Iterator[_Case]:
        for node in graph.nodes.values():
            if isinstance(node, Container):
                for case in self._cases(self._definition.body(node.id)):
                    yield self._through(node, case)
            else:
                for no in self._noes(node, graph):
                    yield _Case(no, [Ending.after(no, graph)])

    def _noes(self, node: Node, graph: Graph) -> Iterator[NegativeOutcome]:
        """Yield the ways in which this node leaves an approval without its yes."""
        asked, rivals = self._questions_at(node.id), graph.rivals(node.id)
        if asked.approves:
            for no in noes_of(node, graph, self._questions_at):
                # Where a child's values are unknown, to read one that tells is to test it.
                is_opaque = no.of_child and not no.evidence.sampled and ERROR not in no.labels
                if not (is_opaque and no.evidence.is_read_by(self._read_by_untils(node.id))):
                    yield no
        elif not asked.asks and any(graph.nodes[id].approves for id in rivals):
            evidence = Evidence().seen_by(set(rivals).union(*map(graph.descendants, rivals)))
            labels = node.routes(graph.labels(node.id))[0].labels
            yield NegativeOutcome(node.id, TIMED_OUT, labels, evidence)

    def _read_by_untils(self, id: str) -> set[Origin]:
        """Find the outputs that the `until` of any loop around this node reads."""
        loops = map(self._definition.node, self._definition.enclosing(id))
        read = (self._dataflow.late_origins(it) for it in loops if isinstance(it, Container))
        return set().union(*read)

    def _items(self, loop: Container, case: _Case) -> Iterator[tuple[Simulation, Simulation]]:
        """Simulate an item with a yes and with the "no", for each of the case's endings."""
        body, id = self._definition.body(loop.id), case.no.node
        approved = answers(body, body.nodes, approving=True)
        # Where `until` weighs this answer with others, or the "no" leads on to them, the author
        # lets their yes stand for it. So what counts is whether it holds with none.
        is_weighed = case.no.evidence.is_read_by(self._dataflow.late_origins(loop))
        others = body.nodes.keys() if is_weighed else body.descendants(id)
        refused = approved | answers(body, others, approving=False)
        reached = refused | answers(body, body.ancestors(id), approving=True)
        # The yes of a timer's race is that the approval wins.
        winner = id
        if not self._questions_at(id).asks:
            winner = next((rival for rival in body.rivals(id) if rival in approved), id)
        for yes, no in case.endings:
            after_yes = simulate(body, winner, yes if winner == id else approved[winner], approved)
            yield after_yes, simulate(body, id, no, refused, reached)

    def _through(self, loop: Container, case: _Case) -> _Case:
        """Turn a "no" in an inner loop, given in each of its items, into that loop's own."""
        read = self._read_by_untils(loop.id)
        endings = [
            (_ending_of(loop, yes, length, read), _ending_of(loop, no, length, read))
            for (yes, no), length in zip(cycle(self._items(loop, case)), _LENGTHS)
        ]
        ending, body = endings[0][1], self._definition.body(loop.id)
        outcome = _passed_on(loop, case.no, ending.labels | ending.perhaps, body)
        if EXHAUSTED in ending.labels:
            # Such a "no" is asked again, so it stands only once the items have run out.
            outcome = replace(outcome, ignored=None)
        return _Case(outcome, endings)


def _passed_on(
    loop: Container, inner: NegativeOutcome, labels: frozenset[str], body: Graph
) -> NegativeOutcome:
    is_named = isinstance(body.nodes[inner.node], Container)
    evidence = inner.evidence.seen_by(witnesses_of(inner, (), body))
    return NegativeOutcome(
        loop.id,
        inner.words if is_named else f"{inner.words} at {quoted(inner.node)}",
        labels,
        evidence.in_results(loop.id),
        ignored=inner,
        of_child=inner.of_child,
    )


def _until_after(loop: Container, item: Simulation) -> set[bool]:
    """Find what the loop's `until` may give. An item that fails does not satisfy it."""
    return item.may_give(until_of(loop)) if loop.has_goal and not item.fails else {False}


def _ending_of(loop: Container, item: Simulation, length: int, read: set[Origin]) -> Ending:
    """Tell how the loop ends if all its items go like this one."""
    if item.fails and not loop.tolerates_failure:
        return Ending(FAILS, Partial(missing=["results"]))
    output = Partial({"results": [_result_of(item, read)] * length})
    ends = frozenset({UNLABELLED, DONE})
    if not loop.has_goal:
        return Ending(ends, output)
    labels = frozenset(SATISFIED if each else EXHAUSTED for each in _until_after(loop, item))
    return Ending(ends | labels, output) if len(labels) == 1 else Ending(ends, output, labels)


def _result_of(item: Simulation, read: set[Origin]) -> Mapping[str, object]:
    """Build an item's result. List filters copy it whole, so it is plain data if that will do."""
    if item.fails:
        return FAILED_ITEM
    steps = item.steps
    needed = (origin for origin in read if origin.step in item.unsure or origin.step in steps.known)
    if all(id in steps.known and name in ("", *steps.known[id].known) for id, name in needed):
        return {id: dict(output.known) for id, output in steps.known.items()}
    return Partial(steps.known, {ERROR, *steps.missing})
