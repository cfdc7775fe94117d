"""Whether a whole Job can end on a "no", which its parent must then not act on unasked."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache

from workflows.definition.analysis.evidence import Evidence
from workflows.definition.analysis.negative_outcomes import NegativeOutcomes, negative_outcomes_of
from workflows.definition.analysis.noes import CHILDS_NO, TIMED_OUT, NegativeOutcome
from workflows.definition.analysis.output_examples import output_examples
from workflows.definition.children import (
    ANY_OUTPUT,
    MAX_DEPTH,
    ChildCall,
    FindWorkflow,
    Questions,
    Telling,
)
from workflows.definition.graph import Definition, Graph
from workflows.definition.node import Branch, Container
from workflows.definition.outcomes import DONE, ERROR, UNLABELLED
from workflows.definition.shapes import Origin
from workflows.definition.slots import Path
from workflows.definition.values import Json, to_json


def questions_finder(find: FindWorkflow) -> Callable[[ChildCall], Questions]:
    """Make the function that tells what a child asks. Of an unknown child it assumes nothing."""
    known: dict[str, Questions] = {}
    depth = 0

    def of_child(call: ChildCall) -> Questions:
        nonlocal depth
        if call.slug is None or depth > MAX_DEPTH:
            return Questions()
        if call.slug not in known:
            # Set first, so that a cycle ends here.
            known[call.slug] = Questions()
            if definition := find(call.slug):
                depth += 1
                known[call.slug] = questions_of(definition, of_child)
                depth -= 1
        return known[call.slug]

    return of_child


def questions_of(definition: Definition, of_child: Callable[[ChildCall], Questions]) -> Questions:
    analysis = NegativeOutcomes(definition, of_child=of_child)
    outcomes = list(_final_outcomes(definition, analysis))
    telling = {
        telling_of(definition, analysis, outcome)
        for outcome in outcomes
        if _may_complete(definition, analysis, outcome)
    }
    # An event in `stopOn` completes the Job wherever it is, and so with no answer.
    if outcomes and definition.header.stop_on:
        telling.add(telling_of_stop(definition))
    approves = any(analysis.questions_at(id).approves for id in definition.ids)
    return Questions(bool(outcomes), bool(telling), approves, frozenset(telling))


@lru_cache(maxsize=256)
def own_final_outcomes(definition: Definition) -> tuple[tuple[NegativeOutcome, Telling], ...]:
    """List each "no" that the Job can end on, apart from its children's, with what shows it."""
    analysis = NegativeOutcomes(definition, of_child=lambda _: Questions())
    outcomes = _final_outcomes(definition, analysis)
    return tuple((outcome, telling_of(definition, analysis, outcome)) for outcome in outcomes)


def telling_of_child(definition: Definition, id: str, telling: Telling) -> Telling:
    """Find what shows, in the Job's own output, the "no" of the child that this node ran."""
    if id not in definition.ids:
        # An upgrade has removed the node.
        return ANY_OUTPUT
    # Whatever a step gives tells that its child was cut short.
    evidence = Evidence.of_child(id, telling).seen_by([id] if telling == ANY_OUTPUT else [])
    no = NegativeOutcome(id, CHILDS_NO, frozenset({UNLABELLED, DONE}), evidence)
    return telling_of(definition, negative_outcomes_of(definition), no)


@lru_cache(maxsize=256)
def telling_of_stop(definition: Definition) -> Telling:
    """Find what shows that a `stopOn` ended the Job: steps' results and fixed values are null."""
    if not definition.output:
        return Telling()
    dataflow, slots = negative_outcomes_of(definition).dataflow, definition.output.slots
    given = {slot.path for slot in slots if not dataflow.trace_at_end(slot).result.contents}
    written = definition.header.output
    paths = [("output", name) for name in written] if isinstance(written, dict) else [("output",)]
    return _parts_at(path for path in paths if path not in given)


def telling_of(
    definition: Definition, analysis: NegativeOutcomes, outcome: NegativeOutcome
) -> Telling:
    """Find the parts of the Job's output that read the outcome, or a step that it may decide."""
    decided = set()
    for id in (outcome.node, *definition.enclosing(outcome.node)):
        graph = definition.graph_of(id)
        rivals = set(graph.rivals(id)) - {id}
        decided |= rivals.union(*map(graph.descendants, {id, *rivals}))
        decided |= {id} if isinstance(definition.node(id), Container) else set()
    # A timer that outruns a question has no other evidence than that it won.
    if definition.graph_of(outcome.node).rivals(outcome.node) and not outcome.evidence.step:
        decided.add(outcome.node)
    evidence = outcome.evidence.seen_by(decided)
    yes, no = output_examples(definition, outcome)
    alike = {path for path in no if yes[path] == no[path]}
    telling = _parts_at(
        slot.path
        for slot in (definition.output.slots if definition.output else ())
        if evidence.is_read_by(analysis.dataflow.trace_at_end(slot).result.contents)
        and alike.isdisjoint({slot.path[:1], slot.path[:2]})
    )
    if not no:
        return telling
    return telling._replace(examples=to_json([_as_output(yes), _as_output(no)]))


def _as_output(parts: Mapping[Path, Json]) -> Json:
    return parts.get(("output",), {path[-1]: value for path, value in parts.items()})


def _parts_at(paths: Iterable[Path]) -> Telling:
    """Name, as a parent's templates read them, the parts of `output` that hold these paths."""
    parts: set[str] = set()
    for path in paths:
        if len(path) > 1 and isinstance(path[1], str):
            whole = Origin("", "output")
            parts |= {whole.member(path[1]).output, whole.member().output}
        else:
            parts.update(ANY_OUTPUT.names)
    return Telling(tuple(sorted(parts)))


def _final_outcomes(
    definition: Definition, analysis: NegativeOutcomes
) -> Iterator[NegativeOutcome]:
    """Yield each "no", even one with an edge of its own, unless a loop then asks again."""
    for outcome in analysis.outcomes:
        if not _is_asked_again(definition, analysis, outcome):
            yield outcome
    for id in definition.ids:
        graph = definition.graph_of(id)
        if graph.nodes[id].awaits_answer:
            # It may fail or be withdrawn before anyone answers, and the Job go on all the same.
            yield NegativeOutcome(id, "a failure", frozenset({ERROR}), Evidence().seen_by([id]))
        if _outruns_a_question(analysis, graph, id):
            for route in graph.nodes[id].routes(graph.labels(id)):
                yield NegativeOutcome(id, TIMED_OUT, route.labels, Evidence())


def _outruns_a_question(analysis: NegativeOutcomes, graph: Graph, id: str) -> bool:
    """Tell whether this wait, by winning its race, leaves a question without an answer."""
    own, rivals = analysis.questions_at(id), map(analysis.questions_at, graph.rivals(id))
    return any(it.approves > own.approves or it.asks > own.asks for it in rivals)


def _is_asked_again(
    definition: Definition, analysis: NegativeOutcomes, outcome: NegativeOutcome
) -> bool:
    """Tell whether a loop's `until` follows this "no" with a yes, or else runs out."""
    if outcome.of_child or ERROR in outcome.labels:
        return False
    loop = next(reversed(_loops_around(definition, outcome.node)), None)
    return (
        loop is not None
        and loop.has_goal
        and outcome.evidence.is_read_by(analysis.dataflow.late_origins(loop))
        and analysis.asks_again(loop, outcome)
    )


def _loops_around(definition: Definition, id: str) -> list[Container]:
    loops = map(definition.node, definition.enclosing(id))
    return [loop for loop in loops if isinstance(loop, Container)]


def _may_complete(
    definition: Definition, analysis: NegativeOutcomes, outcome: NegativeOutcome
) -> bool:
    graph = definition.graph_of(outcome.node)
    targets = [e.target for e in graph.outgoing[outcome.node] if e.label in outcome.labels]
    fails = (ERROR in outcome.labels and not targets) or any(
        analysis.paths.surely_fails(id, graph) or _tests_and_fails(analysis, graph, outcome, id)
        for id in targets
    )
    return not fails or any(
        loop.tolerates_failure or ERROR in definition.graph_of(loop.id).labels(loop.id)
        for loop in _loops_around(definition, outcome.node)
    )


def _tests_and_fails(
    analysis: NegativeOutcomes, graph: Graph, outcome: NegativeOutcome, id: str
) -> bool:
    """Tell whether this node is a test that sends the "no" on to a FAIL."""
    test = graph.nodes[id]
    if not isinstance(test, Branch) or not test.slots or len(graph.incoming[id]) > 1:
        return False
    results = outcome.evidence.try_out(test.slots[0].template, analysis.dataflow.origins(id))
    failing = {e.label for e in graph.outgoing[id] if analysis.paths.surely_fails(e.target, graph)}
    return results is not None and all(
        test.label_for(no, graph.labels(id)) in failing for _, no in results
    )
