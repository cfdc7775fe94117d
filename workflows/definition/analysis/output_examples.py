"""What a workflow's `output` holds after a yes and after a "no", as far as its text fixes that."""

from contextlib import suppress

from workflows.definition.analysis.noes import NegativeOutcome
from workflows.definition.analysis.simulation import (
    Ending,
    UnknownError,
    answers,
    render_field,
    simulate,
)
from workflows.definition.graph import Definition
from workflows.definition.node import Container
from workflows.definition.outcomes import ERROR
from workflows.definition.slots import Path
from workflows.definition.templates import Template, TemplateError
from workflows.definition.values import Json


def output_examples(
    definition: Definition, no: NegativeOutcome
) -> tuple[dict[Path, Json], dict[Path, Json]]:
    """Return the parts that are known after both: members of the output, or the whole of it."""
    graph, output, written = definition.graph, definition.output, definition.header.output
    node = graph.nodes.get(no.node)
    if not (output and node and no.evidence.sampled) or isinstance(node, Container):
        return {}, {}
    if ERROR in no.labels:
        return {}, {}
    yes, refusal = Ending.after(no, graph)
    earlier = answers(graph, graph.ancestors(node.id), approving=True)
    after_yes = simulate(graph, node.id, yes, answers(graph, graph.nodes, approving=True))
    after_no = simulate(graph, node.id, refusal, earlier)
    parts: dict[Path, Json] = {("output",): written}
    if isinstance(written, dict):
        parts = {("output", name): value for name, value in written.items()}
    good: dict[Path, Json] = {}
    bad: dict[Path, Json] = {}
    for path, value in parts.items():
        with suppress(UnknownError, TemplateError):
            pair = [
                render_field(output, path, value, each.variables_at_end)
                for each in (after_yes, after_no)
            ]
            slots = (slot for slot in output.slots if slot.path[: len(path)] == path)
            if pair[0] != pair[1] or not any(is_named_in(slot.template, no) for slot in slots):
                good[path], bad[path] = pair
    return good, bad


def is_named_in(template: Template, no: NegativeOutcome) -> bool:
    """Tell whether the template names this very ending, and so counts it as a yes by design."""
    names = [f"'{no.output.get('decision')}'", f'"{no.output.get("decision")}"']
    names += ["timedOut"] if no.output.get("timedOut") else []
    return any(name in template.source for name in names)
