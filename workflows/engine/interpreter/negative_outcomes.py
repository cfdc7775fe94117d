"""Keeps a stored version that saving would now refuse from acting on a "no"."""

from workflows.definition.analysis.endings import questions_finder
from workflows.definition.analysis.negative_outcomes import Breach, negative_outcomes_of
from workflows.definition.analysis.noes import NegativeOutcome
from workflows.definition.graph import reachable
from workflows.definition.node import Container
from workflows.definition.outcomes import ERROR, SATISFIED, Failed
from workflows.definition.templates import TemplateError
from workflows.engine.interpreter.frames import Frame


def untested_outcome_error(frame: Frame, node_id: str) -> Failed | None:
    """Returns the failure for a step that would act on a "no" which nothing has tested."""
    # Only over an edge can a node follow on a child's "no", so the others save the query.
    noes = frame.reader.noes_of_children if frame.graph.incoming[node_id] else frozenset()
    breaches = negative_outcomes_of(frame.definition, noes).by_offender
    is_own = True
    while breaches:
        for breach in breaches.get(node_id, ()):
            outcome = breach.outcome
            # Every child counts as one that may say no, so this is the common case.
            if outcome.of_child and not (is_own and (noes or outcome.ignored)):
                continue
            if not _leads_to(frame, breach, node_id):
                continue
            if (noes or not outcome.of_child) and has_happened(frame, outcome):
                return _untested_error(outcome)
            if outcome.of_child and (child := _child_left_unasked(frame, outcome)):
                return _unasked_error(outcome, child)
        if frame.outer is None:
            break
        # An earlier release may have let the loop itself begin.
        (frame, node_id), is_own = frame.outer, False
    return None


def _untested_error(outcome: NegativeOutcome) -> Failed:
    fixes = list(outcome.fixes)
    if outcome.of_child:
        fixes.append('test a value of the child\'s "output" that shows the "no"')
    return Failed(
        "outcome_not_tested",
        f'It was reached over an unlabelled edge from "{outcome.node}" after {outcome.words}, and '
        f"nothing on the way tested that. In the workflow, {'; or '.join(fixes)}.",
    )


def _unasked_error(outcome: NegativeOutcome, child: str) -> Failed:
    return Failed(
        "outcome_not_tested",
        f'An item of "{outcome.node}" failed before "{child}" had started its child, which may '
        f"have been meant to ask someone. In the workflow, {'; or '.join(outcome.fixes)}; or "
        'test for an "error" in its results with an IF.',
    )


def _child_left_unasked(frame: Frame, outcome: NegativeOutcome) -> str | None:
    """Returns the node whose child may ask something, if a loop item failed before it started."""
    *loops, last = outcome.outside_in()
    call = frame.definition.node(last.node).child_call
    if outcome.is_retried or not (loops and call and call.awaited and ERROR in last.labels):
        return None
    if call.slug and not questions_finder(frame.reader.directory.latest_definition)(call).asks:
        return None

    def is_unasked(here: Frame, ids: list[str]) -> bool:
        id, *inner = ids
        mark = here.scope.marks.get(id)
        if mark and mark.status == "skipped":
            return False
        if inner and mark and mark.status == "completed":
            return any(is_unasked(item, inner) for item in here.ended_items(id))
        return _has_failed(here) and here.step_id(id) not in here.reader.steps_with_children

    return last.node if is_unasked(frame, [each.node for each in (*loops, last)]) else None


def _has_failed(item: Frame) -> bool:
    marks = item.scope.marks.items()
    return any(m.status == "failed" and ERROR not in item.graph.labels(id) for id, m in marks)


def _leads_to(frame: Frame, breach: Breach, node_id: str) -> bool:
    """Says whether this Job came to the node along the breach's edges."""

    def came_from(id: str) -> list[str]:
        edges = (edge for edge in frame.graph.incoming[id] if edge in breach.edges)
        return [e.source for e in edges if e.label in frame.scope.marks[e.source].labels]

    return breach.outcome.node in reachable([node_id], came_from)


def has_happened(frame: Frame, outcome: NegativeOutcome) -> bool:
    """Says whether the node has ended with this "no" in the frame's scope."""
    mark = frame.scope.marks.get(outcome.node)
    if outcome.of_child and frame.graph.nodes[outcome.node].child_call:
        is_no = frame.step_id(outcome.node) in frame.reader.steps_ended_on_no
        if ERROR in outcome.labels:
            # A loop item that fails withdraws its other steps.
            return is_no and not (mark and mark.status == "completed")
        return bool(is_no and mark and outcome.labels <= set(mark.labels))
    if ERROR in outcome.labels:
        return bool(mark and mark.status == "failed")
    if mark is None or mark.status != "completed":
        return False
    if outcome.of_child and (rivals := frame.graph.rivals(outcome.node)):
        return any(frame.step_id(id) in frame.reader.steps_ended_on_no for id in rivals)
    if outcome.is_exhaustion:
        # A loop that an earlier release began has not kept whether it was satisfied.
        return SATISFIED not in mark.labels and not any(
            _satisfies(item, if_unknown=False) for item in frame.ended_items(outcome.node)
        )
    if outcome.ignored:
        return any(
            has_happened(item, outcome.ignored)
            and (not outcome.is_retried or _satisfies(item, if_unknown=True))
            for item in frame.ended_items(outcome.node)
        )
    output = frame.output(outcome.node)
    return all(output.get(name) == value for name, value in outcome.output.items())


def _satisfies(item: Frame, *, if_unknown: bool) -> bool:
    """Says whether the loop's `until` was true after this item."""
    assert item.outer
    loop = item.definition.node(item.outer[1])
    assert isinstance(loop, Container)
    if _has_failed(item):
        return False
    try:
        return loop.stops_after(item.variables())
    except TemplateError:
        return if_unknown
