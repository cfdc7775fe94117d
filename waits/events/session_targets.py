"""Which of a Job's timers and decisions a session event is for."""

from waits.nodes.messages import nodes_upstream
from waits.nodes.sessions import NEXT, Decision, WakeupTimer, actions_among
from workflows.definition.error_messages import listed, quoted
from workflows.definition.graph import Definition
from workflows.definition.outcomes import DEFAULT
from workflows.errors import ConflictError, NotFoundError


def check_target(definition: Definition, node_id: str | None, action: str | None) -> None:
    """Refuse a session event whose `node` takes none, or that needs a `node` and has none."""
    if node_id is not None:
        if node_id not in (known := _session_waits(definition)):
            raise NotFoundError(
                "node_not_found",
                f"This Job has no DECISION or sleeping WAKEUP_TIMER {quoted(node_id)}. "
                f"It has {listed(known) if known else 'none'}.",
            )
        return
    what = f"The action {quoted(action)}" if action else "An event with no action"
    candidates = candidate_nodes(definition, action)
    if len(candidates) > 1:
        message = f"{what} could answer any of {listed(candidates)}. Say which with `node`."
        raise ConflictError("node_ambiguous", message, nodes=candidates)
    if candidates and _runs_side_by_side(definition, candidates[0]):
        raise ConflictError(
            "node_ambiguous",
            f"{what} would answer {quoted(candidates[0])} in every item of its loop. Send it to "
            "one wait's `internalCorrelationId`, or give `node` to answer them all.",
            nodes=candidates,
        )


def candidate_nodes(definition: Definition, action: str | None) -> list[str]:
    """List the decisions that an event with this action and no `node` could answer.

    A `default` edge counts only if no decision has the label. A timer with the label is listed
    too if one event sent twice would answer both it and a decision.
    """
    waits = _session_waits(definition)
    decisions = [id for id in waits if isinstance(definition.node(id), Decision)]
    labelled = [id for id in decisions if has_action(definition, id, action)]
    if not labelled:
        return [id for id in decisions if has_action(definition, id, DEFAULT)]
    timers = [
        timer
        for timer in waits
        if timer not in decisions
        and action != NEXT
        and has_action(definition, timer, action)
        and any(
            _leads_to(definition, id, action, timer) or _leads_to(definition, timer, action, id)
            for id in labelled
        )
    ]
    return [*labelled, *timers]


def has_action(definition: Definition, node_id: str, action: str | None) -> bool:
    return action in actions_among(definition.graph_of(node_id).labels(node_id))


def is_awaited(definition: Definition, action: str) -> bool:
    """Say whether any decision or sleeping timer has an edge for the action."""
    return any(has_action(definition, id, action) for id in _session_waits(definition))


def _session_waits(definition: Definition) -> list[str]:
    return [
        node.id
        for node in map(definition.node, definition.ids)
        if isinstance(node, Decision) or (isinstance(node, WakeupTimer) and node.sleep_immediately)
    ]


def _leads_to(definition: Definition, source: str, label: str | None, target: str) -> bool:
    edges = definition.graph_of(source).outgoing[source]
    way = {target, *definition.enclosing(target), *nodes_upstream(definition, target)}
    return any(edge.label == label and edge.target in way for edge in edges)


def _runs_side_by_side(definition: Definition, node_id: str) -> bool:
    loops = map(definition.node, definition.enclosing(node_id))
    return any(getattr(loop, "batch_size", 1) != 1 for loop in loops)
