"""Follows the edges after a "no": to the tests of it, to a FAIL, or to what may not run."""

from __future__ import annotations

from collections.abc import Collection

from workflows.definition.analysis.dataflow import Dataflow
from workflows.definition.analysis.noes import NegativeOutcome
from workflows.definition.analysis.ordering import walk
from workflows.definition.graph import Edge, Graph, reachable
from workflows.definition.node import Branch, Node
from workflows.definition.outcomes import ERROR, UNLABELLED


class OnwardPaths:
    """The `unknown` nodes have errors, and count as tests."""

    def __init__(self, dataflow: Dataflow, unknown: Collection[str]) -> None:
        self._dataflow, self._unknown = dataflow, unknown

    def leads_to_fail(self, outcome: NegativeOutcome, graph: Graph) -> bool:
        """Tell whether the "no" surely leads to a FAIL, directly or through a test of it."""
        taken = [edge for edge in graph.outgoing[outcome.node] if edge.label in outcome.labels]
        _, tests, _ = self.untested(outcome, list(taken), graph)
        targets = [edge.target for edge in taken]
        for id in tests:
            test, labels = graph.nodes[id], graph.labels(id)
            if id in self._unknown:
                return True
            assert isinstance(test, Branch)
            results = outcome.evidence.try_out(test.slots[0].template, self._dataflow.origins(id))
            chosen = {test.label_for(no, labels) for _, no in results} if results else labels
            targets += [edge.target for edge in graph.outgoing[id] if edge.label in chosen]
        return any(self.surely_fails(id, graph) for id in targets)

    def surely_fails(self, id: str, graph: Graph) -> bool:
        """Tell whether reaching this node ends in a FAIL, whatever happens on the way."""

        def certain_successors(source: str) -> list[str]:
            if source in self._unknown or ERROR in (labels := graph.labels(source)):
                return []
            node = graph.nodes[source]
            routes = [] if node.races else node.routes(labels)
            edges = [e for e in graph.outgoing[source] if all(e.label in r.labels for r in routes)]
            return [e.target for e in edges if routes and is_reached_by_one_edge(e.target)]

        def is_reached_by_one_edge(target: str) -> bool:
            return graph.nodes[target].join != "all" or len(graph.incoming[target]) == 1

        return is_reached_by_one_edge(id) and any(
            each in self._unknown or not graph.nodes[each].routes(graph.labels(each))
            for each in {id, *reachable([id], certain_successors)}
        )

    def untested(
        self, outcome: NegativeOutcome, edges: list[Edge], graph: Graph
    ) -> tuple[list[Edge], list[str], list[str]]:
        """Go on from `edges` as far as the tests. Returns all edges, the tests, and other nodes."""
        is_test: dict[str, bool] = {}
        for edge in edges:
            if edge.target not in is_test:
                tests = is_test[edge.target] = self._is_test(outcome, edge.target, graph)
                # A test that fails has tested nothing.
                edges += [e for e in graph.outgoing[edge.target] if not tests or e.label == ERROR]
        return edges, [i for i in is_test if is_test[i]], [i for i in is_test if not is_test[i]]

    def _is_test(self, outcome: NegativeOutcome, id: str, graph: Graph) -> bool:
        if id in self._unknown:
            return True
        node, labels, origins = graph.nodes[id], graph.labels(id), self._dataflow.origins(id)
        if not isinstance(node, Branch) or not outcome.evidence.is_read_by(origins):
            return False
        # One that is known to go the same way after a yes and a no tests nothing.
        results = outcome.evidence.try_out(node.slots[0].template, origins)
        return results is None or any(
            node.label_for(yes, labels) != node.label_for(no, labels) for yes, no in results
        )

    def acts_on(self, outcome: NegativeOutcome, id: str, graph: Graph) -> bool:
        """Tell whether the test surely follows an edge after the "no"."""
        test, labels = graph.nodes[id], graph.labels(id)
        assert isinstance(test, Branch)
        origins = self._dataflow.origins(id)
        results = outcome.evidence.try_out(test.slots[0].template, origins)
        if results is None:
            return all(route.labels & labels for route in test.routes(labels))
        return all(test.label_for(no, labels) in labels for _, no in results)

    def offenders(self, outcome: NegativeOutcome, untested: list[str], graph: Graph) -> list[str]:
        nodes = [graph.nodes[id] for id in untested]
        passive = {n.id for n in nodes if n.writes_context or n.only_reads or n.reports}
        # Those from which a path of such nodes leads to an end, with no test on it.
        last = {id for id in passive if UNLABELLED not in graph.labels(id)}
        before = reachable(last, lambda id: {edge.source for edge in graph.incoming[id]} & passive)
        never_tested = last | before

        def may_run(node: Node) -> bool:
            if node.only_reads or (node.writes_context and node.id not in never_tested):
                return True
            return node.id in passive and outcome.evidence.is_read_by(
                self._dataflow.origins(node.id)
            )

        return [node.id for node in nodes if not may_run(node)]


def witnesses_of(outcome: NegativeOutcome, tests: Collection[str], graph: Graph) -> set[str]:
    """Find the nodes whose running depends on whether the outcome was a yes or this "no"."""
    found: set[str] = set()

    def depends(edge: Edge) -> bool:
        if edge.source == outcome.node:
            return edge.label not in outcome.labels
        return edge.source in found or edge.source in tests

    for id in walk(graph).order:
        edges = graph.incoming[id]
        if edges and (any if graph.nodes[id].join == "all" else all)(map(depends, edges)):
            found.add(id)
    return found
