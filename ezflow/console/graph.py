"""A definition, and how far a Job has come in it, as the JSON that `graph.js` draws."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from workflows.definition.graph import Definition, Edge, Graph
from workflows.definition.node import Container, Node

# Where a node's steps have several statuses, as in a loop, the first of these colours it.
STATUS_PRIORITY = ("waiting", "running", "failed", "completed", "cancelled", "skipped")


@dataclass
class Progress:
    """How far one node's steps have come."""

    # How many of its steps have each status.
    counts: dict[str, int] = field(default_factory=dict)
    # The labels of the edges that any of them followed.
    labels: set[str] = field(default_factory=set)
    # Where a click on it leads.
    href: str = ""


def describe_graph(
    definition: Definition, progress: Mapping[str, Progress] | None = None, href: str = ""
) -> dict[str, Any]:
    """Build the graph's JSON. If `progress` is given, a node that it lacks was not reached.

    With `href`, every node links to that.
    """

    def describe_level(graph: Graph) -> dict[str, Any]:
        edges = [edge for out in graph.outgoing.values() for edge in out]
        return {
            "nodes": [describe_node(node) for node in graph.nodes.values()],
            "edges": [{**edge._asdict(), "state": _edge_state(edge, progress)} for edge in edges],
        }

    def describe_node(node: Node) -> dict[str, Any]:
        reached = (progress or {}).get(node.id, Progress())
        counts = {
            status: reached.counts[status] for status in STATUS_PRIORITY if status in reached.counts
        }
        body = describe_level(definition.body(node.id)) if isinstance(node, Container) else None
        return {
            "id": node.id,
            "type": node.type,
            "description": node.description,
            "waits": node.waits,
            "state": "plain" if progress is None else next(iter(counts), "unreached"),
            "counts": counts,
            "href": href or reached.href,
            "body": body,
        }

    return describe_level(definition.graph)


def _edge_state(edge: Edge, progress: Mapping[str, Progress] | None) -> str:
    if progress is None:
        return "plain"
    source = progress.get(edge.source)
    return "taken" if source and edge.label in source.labels else "untaken"
