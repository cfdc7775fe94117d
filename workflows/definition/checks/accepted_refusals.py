"""Warns of a call that would follow a partner's "no", which an `accept` has made a result."""

from workflows.definition.analysis.dataflow import Dataflow
from workflows.definition.checks.diagnostics import Diagnostics
from workflows.definition.checks.draft import Draft
from workflows.definition.error_messages import quoted
from workflows.definition.graph import Definition, Edge, reachable
from workflows.definition.node import Branch, Container
from workflows.definition.outcomes import ERROR, EXHAUSTED, SATISFIED
from workflows.definition.shapes import Origin


def check_accepted_refusals(draft: Draft, dataflow: Dataflow, diagnostics: Diagnostics) -> None:
    """Call it only on a definition that has no errors."""
    for node, _ in draft.nodes():
        statuses = " or ".join(map(str, node.refusals_accepted))
        if statuses and (call := _first_untested_call(draft.definition, dataflow, node.id)):
            diagnostics.add_warning(
                draft.places[node.id].at("accept"),
                f"{quoted(call)} runs after a {statuses} just as after a success. Unless that is "
                f"meant, test steps.{node.id}.status with an IF before it.",
            )


def _first_untested_call(definition: Definition, dataflow: Dataflow, source: str) -> str | None:
    """Find a call that follows the step, or a loop around it, before its answer is tested."""
    answer = {Origin(source, "status"), Origin(source, "body")}

    def is_test(id: str) -> bool:
        is_branch = isinstance(definition.node(id), Branch)
        return is_branch and not answer.isdisjoint(dataflow.origins(id))

    def is_tested_by_until(edge: Edge) -> bool:
        loop = definition.node(edge.source)
        if not isinstance(loop, Container) or edge.label not in (SATISFIED, EXHAUSTED):
            return False
        return not answer.isdisjoint(dataflow.late_origins(loop))

    def successors(id: str) -> list[str]:
        edges = (e for e in definition.graph_of(id).outgoing[id] if not is_tested_by_until(e))
        return [edge.target for edge in edges if edge.label != ERROR or id != source]

    def untested_successors(id: str) -> list[str]:
        if is_test(id):
            return []
        is_loop = isinstance(definition.node(id), Container)
        return [*(definition.body(id).starts if is_loop else ()), *successors(id)]

    starts = successors(source)
    reached = {*starts, *reachable(starts, untested_successors)}
    for loop in reversed(definition.enclosing(source)):
        if any(map(is_test, reached)):
            break
        starts = successors(loop)
        reached |= {*starts, *reachable(starts, untested_successors)}
    nodes = (definition.node(id) for id in definition.ids if id in reached)
    calls = (node for node in nodes if node.calls or node.child_call)
    acting = (it for it in calls if not (it.ends_in_turn or isinstance(it, Container)))
    return next((node.id for node in acting), None)
