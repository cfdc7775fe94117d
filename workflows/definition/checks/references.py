"""Checks on what templates read, and on what they should read but don't."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache

from workflows.definition.checks.faults import Findings
from workflows.definition.checks.flow import Flow
from workflows.definition.checks.reading import Draft
from workflows.definition.graph import Edge
from workflows.definition.node import Container, Node, Route
from workflows.definition.outcomes import ERROR, UNLABELLED
from workflows.definition.slots import Path, Slot
from workflows.definition.wording import quoted, suggestion

VARIABLES = ("input", "context", "steps", "job")
JOB_NAMES = ("id", "trackingId", "session", "mode")


@dataclass(frozen=True)
class _Reference:
    reader: Node
    slot: Slot
    path: Path
    # The loops whose bodies it can see into, outermost first.
    loops: tuple[str, ...]


def _references(draft: Draft) -> Iterator[_Reference]:
    for node, _ in draft.nodes():
        around = draft.definition.enclosing(node.id)
        for slot in draft.slots[node.id]:
            within = slot.treatment.late and isinstance(node, Container)
            for path in sorted(slot.template.references, key=str):
                yield _Reference(node, slot, path, (*around, node.id) if within else around)


def check_references(draft: Draft, flow: Flow, findings: Findings) -> None:
    @cache
    def unreachable(id: str, reader: str, loops: tuple[str, ...]) -> str | None:
        return _why_unreachable(draft, flow, id, reader, loops)

    for reference in _references(draft):
        match reference.path:
            case ("steps", id, *rest):
                cause = unreachable(str(id), reference.reader.id, reference.loops)
                if not cause and rest and id in draft.places:
                    cause = _unknown_output(draft, str(id), rest[0])
            case ("job", name, *_) if name not in JOB_NAMES:
                cause = f'"job" has no {quoted(name)}.{suggestion(str(name), JOB_NAMES)}'
            case _:
                cause = _unknown_variable(draft, reference)
        if cause:
            findings.refuse(draft.places[reference.reader.id].at(*reference.slot.path), cause)


def _unknown_variable(draft: Draft, reference: _Reference) -> str | None:
    name = str(reference.path[0])
    known = [*VARIABLES, *reference.slot.treatment.local_names]
    if reference.loops:
        known += Container.body_variables
    if name in known:
        return None
    if name in Container.body_variables:
        return f"{quoted(name)} is known only inside a loop."
    hint = f' Did you mean "steps.{name}"?' if name in draft.places else suggestion(name, known)
    return f"There is no variable {quoted(name)}.{hint}"


def _why_unreachable(
    draft: Draft, flow: Flow, id: str, reader: str, loops: tuple[str, ...]
) -> str | None:
    if id not in draft.places:
        cause = f"There is no step {quoted(id)}.{suggestion(id, draft.places)}"
        return None if draft.nameless else cause
    around = draft.definition.enclosing(id)
    if loops[: len(around)] != around:
        loop = next(loop for loop in around if loop not in loops)
        return (
            f"Step {quoted(id)} is inside the loop {quoted(loop)}, and can't be read from outside "
            "it. After the loop, read the loop's own output."
        )
    if around[-1:] == (reader,):
        return None
    # The node that stands for the reader on the step's own level.
    peer = (*loops, reader)[len(around)]
    if id == peer:
        return f"Step {quoted(id)} has no output until it has ended."
    if draft.unsure_after(id) or draft.unsure_before(id) or draft.unsure_before(peer):
        return None
    if id not in draft.definition.graph_of(id).ancestors(peer):
        return f"Step {quoted(id)} can't have run yet: no edges lead from it to {quoted(peer)}."
    if flow.excludes(id, peer):
        return f"Step {quoted(id)} can't have run: it is never on the way taken to {quoted(peer)}."
    return None


def _unknown_output(draft: Draft, id: str, name: str | int) -> str | None:
    node = draft.definition.node(id)
    outputs = draft.ask(node, node.output_names)
    # Liquid gives every mapping a size.
    if outputs is None or name in outputs or name == "size":
        return None
    if name != ERROR:
        return f"Step {quoted(id)} has no output {quoted(name)}.{suggestion(str(name), outputs)}"
    if ERROR in draft.definition.graph_of(id).labels(id) or id in draft.unsure:
        return None
    return f'Step {quoted(id)} has no "error" edge, so nothing runs after it has failed.'


def check_fall_through(draft: Draft, findings: Findings) -> None:
    readings: dict[Path, list[_Reference]] = defaultdict(list)
    for reference in _references(draft):
        readings[reference.path[:3]].append(reference)
    for node, graph in draft.nodes():
        routes = [r for r in draft.routes(node) or () if r.setback and UNLABELLED in r.labels]
        if not routes or draft.unsure_after(node.id):
            continue
        for edge in (edge for edge in graph.outgoing[node.id] if edge.label == UNLABELLED):
            silent = [route for route in routes if not _noticed(draft, edge, route, readings)]
            if silent:
                findings.refuse(draft.places[node.id], _fall_through(edge, silent))


def _noticed(
    draft: Draft, edge: Edge, route: Route, readings: dict[Path, list[_Reference]]
) -> bool:
    definition = draft.definition
    around = definition.enclosing(edge.source)
    downstream = definition.graph_of(edge.source).descendants(edge.target) | {edge.target}

    def follows(id: str) -> bool:
        return not downstream.isdisjoint((id, *definition.enclosing(id)))

    telling = [("steps", edge.source), *(("steps", edge.source, name) for name in route.told_by)]
    readers = (reference for path in telling for reference in readings.get(path, ()))
    return any(
        follows(each.reader.id) or (each.slot.treatment.late and each.reader.id in around)
        for each in readers
    ) or any(map(follows, draft.unread))


def _fall_through(edge: Edge, routes: Collection[Route]) -> str:
    setbacks = " or ".join(dict.fromkeys(route.setback for route in routes))
    telling = frozenset.intersection(*(route.told_by for route in routes))
    outputs = [f"steps.{edge.source}.{name}" for name in sorted(telling)]
    test = f"test {' or '.join(outputs) or 'the outcome'} downstream"
    fixes = dict.fromkeys((test, *(fix for route in routes for fix in route.fixes)))
    return (
        f"The unlabelled edge to {quoted(edge.target)} is also followed after {setbacks}, and "
        f"nothing downstream would notice. To fix it, {'; or '.join(fixes)}."
    )
