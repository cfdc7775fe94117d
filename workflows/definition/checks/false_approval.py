"""Refuses an `output` that would say "approved" of a Job that has completed without an approval.

Each value is tried on what the steps hold after each "no". One that needs more than that passes.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from workflows.definition.analysis.endings import telling_of
from workflows.definition.analysis.negative_outcomes import NegativeOutcomes
from workflows.definition.analysis.noes import NegativeOutcome
from workflows.definition.analysis.output_examples import is_named_in, output_examples
from workflows.definition.checks.diagnostics import Diagnostics, Place
from workflows.definition.error_messages import quoted
from workflows.definition.graph import Definition, Graph, reachable
from workflows.definition.outcomes import ERROR
from workflows.definition.slots import Path
from workflows.definition.templates import Template, TemplateError
from workflows.definition.templates.runtime import ABSENT
from workflows.definition.values import Json

_APPROVED = re.compile(r"(is_?|was_?)?(approved?|accepted|granted|authori[sz]ed)", re.IGNORECASE)


def check_false_approval(
    definition: Definition, analysis: NegativeOutcomes, diagnostics: Diagnostics
) -> None:
    """Call it only on a definition that has no other errors."""
    if definition.output is None:
        return
    templates = {slot.path: slot.template for slot in definition.output.slots}
    noes = [
        no
        for no in analysis.outcomes
        if no.node in definition.graph.nodes
        and analysis.questions_at(no.node).approves
        and not _may_lead_to_failure(definition.graph, analysis, no)
    ]
    for path, written in _leaves(definition.header.output, ("output",)):
        if template := templates.get(path):
            causes = _causes(definition, analysis, noes, path, template)
        else:
            causes = ((no.node, no.words) for no in noes if _says_approved(path, written))
        for id, words in causes:
            message = (
                f"This would say that the Job was approved, even after {words} at {quoted(id)}. "
                f"Give the answer itself, from steps.{id}, or lead that ending to a FAIL."
            )
            diagnostics.add_error(Place().at(*path), message)
            break
    if not diagnostics.errors:
        _check_bare_true(definition, analysis, noes, diagnostics)


def _check_bare_true(
    definition: Definition,
    analysis: NegativeOutcomes,
    noes: list[NegativeOutcome],
    diagnostics: Diagnostics,
) -> None:
    """Refuse `true`, under any name, in an output in which nothing shows the "no"."""
    for no in noes:
        _, parts = output_examples(definition, no)
        path = next((path for path, value in parts.items() if value is True), None)
        if path and not telling_of(definition, analysis, no).names:
            message = (
                f"This is true even after {no.words} at {quoted(no.node)}, and nothing else in the "
                f"output shows that. Add the answer itself, from steps.{no.node}, or lead that "
                "ending to a FAIL."
            )
            diagnostics.add_error(Place().at(*path), message)
            return


def _may_lead_to_failure(graph: Graph, analysis: NegativeOutcomes, no: NegativeOutcome) -> bool:
    targets = [edge.target for edge in graph.outgoing[no.node] if edge.label in no.labels]
    following = set(targets).union(*map(graph.descendants, targets))
    is_unhandled_error = ERROR in no.labels and not targets
    return is_unhandled_error or any(analysis.paths.surely_fails(id, graph) for id in following)


def _leaves(value: Json, path: Path) -> Iterator[tuple[Path, Json]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, key))
    else:
        yield path, value


def _says_approved(path: Path, value: Json) -> bool:
    """Tell whether it is a word such as "approved", or `true` under such a name."""
    word = path[-1] if value is True else value
    return isinstance(word, str) and bool(_APPROVED.fullmatch(word.strip()))


def _causes(
    definition: Definition,
    analysis: NegativeOutcomes,
    noes: list[NegativeOutcome],
    path: Path,
    template: Template,
) -> Iterator[tuple[str, str]]:
    """Yield each approval, with the ending of it, after which the template says "approved"."""

    def says_approved(steps: Mapping[str, Any]) -> bool:
        context = {
            key: ABSENT
            for key, writers in analysis.dataflow.writers.items()
            if all(steps.get(id) is ABSENT for id in writers)
        }
        variables = {"steps": steps, "context": context}
        if all(_is_known(variables, reference) for reference in template.references):
            with suppress(TemplateError):
                return _says_approved(path, template.render(variables))
        return False

    graph = definition.graph
    for no in noes:
        if not is_named_in(template, no):
            skipped = dict.fromkeys(_skipped_after(definition, no), ABSENT)
            if says_approved(skipped | {no.node: no.output}):
                yield no.node, no.words
    for id, node in graph.nodes.items() if definition.header.stop_on else ():
        if node.approves and says_approved(dict.fromkeys({id, *graph.descendants(id)}, ABSENT)):
            yield id, "a stop by stopOn"


def _skipped_after(definition: Definition, no: NegativeOutcome) -> set[str]:
    graph = definition.graph

    def targets(id: str) -> list[str]:
        return [e.target for e in graph.outgoing[id] if id != no.node or e.label in no.labels]

    return set(graph.nodes) - {*graph.starts, *reachable(graph.starts, targets)}


def _is_known(value: Any, path: tuple[str, ...]) -> bool:
    for name in path:
        if value is ABSENT:
            return True
        if not (isinstance(value, Mapping) and name in value):
            return False
        value = value[name]
    return len(path) > 1
