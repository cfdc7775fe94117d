"""The checks on saving a definition. All errors are reported at once."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from workflows.definition.analysis.endings import questions_finder
from workflows.definition.analysis.negative_outcomes import NegativeOutcomes
from workflows.definition.checks.accepted_refusals import check_accepted_refusals
from workflows.definition.checks.children import check_children
from workflows.definition.checks.context import check_context
from workflows.definition.checks.diagnostics import (
    DefinitionError,
    Diagnostic,
    Diagnostics,
    Place,
    TooManyErrorsError,
)
from workflows.definition.checks.draft import Draft, entries, read_draft
from workflows.definition.checks.edges import check_joins, check_labels, check_nodes
from workflows.definition.checks.false_approval import check_false_approval
from workflows.definition.checks.flow import Flow
from workflows.definition.checks.inputs import check_inputs
from workflows.definition.checks.negative_outcomes import (
    check_forgotten_edges,
    check_negative_outcomes,
)
from workflows.definition.checks.output import check_output
from workflows.definition.checks.references import check_bare_paths, check_reads, check_references
from workflows.definition.checks.stops import check_stops
from workflows.definition.checks.triggers import check_triggers
from workflows.definition.children import FindWorkflow
from workflows.definition.graph import Definition
from workflows.definition.loader import Document, load_document
from workflows.definition.slots import Path
from workflows.definition.values import Json, checked_json
from workflows.errors import InvalidError

__all__ = ["CheckedDefinition", "DefinitionError", "Diagnostic", "check_definition"]


@dataclass(frozen=True)
class CheckedDefinition:
    definition: Definition
    warnings: list[Diagnostic]
    _places: Mapping[str, Place]
    _diagnostics: Diagnostics

    def diagnostic_at(self, node_id: str, field: str, message: str) -> Diagnostic:
        """Make a diagnostic about a node's field, such as `escalate.to`, with its line."""
        return self._diagnostics.locate(self._places[node_id].at(*field.split(".")), message)


def check_definition(
    source: bytes | str | dict[str, Json],
    workspace: str | None = None,
    find: FindWorkflow | None = None,
) -> CheckedDefinition:
    """Parse and check a definition. Raises `DefinitionError`, or `TooLargeError` if too large.

    With `find`, it is also checked against the workflows that it runs as children.
    """
    data, diagnostics = _load(source)
    with suppress(TooManyErrorsError):
        if draft := read_draft(data, diagnostics):
            _check(draft, diagnostics, workspace, find and cache(find))
            if not diagnostics.errors:
                warnings = diagnostics.warnings
                return CheckedDefinition(draft.definition, warnings, draft.places, diagnostics)
    raise DefinitionError(diagnostics.errors)


def _load(source: bytes | str | dict[str, Json]) -> tuple[Json, Diagnostics]:
    try:
        if isinstance(source, bytes | str):
            document = load_document(source)
            _keep_labels_as_typed(document, document.data, ())
            return document.data, Diagnostics(document.position)
        return json.loads(checked_json(source, "The definition")), Diagnostics(lambda _: None)
    except InvalidError as error:
        line, column = error.extra.get("line"), error.extra.get("column")
        raise DefinitionError([Diagnostic(None, None, error.message, line, column)]) from None


def _keep_labels_as_typed(document: Document, owner: Json, path: Path) -> None:
    """Restore the text of numeric labels. As numbers, 1.1 and 1.10 would be one label."""
    for index, edge in enumerate(entries(owner, "edges")):
        if isinstance(edge, dict) and isinstance(edge.get("label"), float):
            edge["label"] = document.as_typed((*path, "edges", index, "label"))
    for index, node in enumerate(entries(owner, "nodes")):
        _keep_labels_as_typed(document, node, (*path, "nodes", index))


def _check(
    draft: Draft, diagnostics: Diagnostics, workspace: str | None, find: FindWorkflow | None
) -> None:
    check_labels(draft, diagnostics)
    check_nodes(draft, diagnostics, workspace)
    flow = Flow(draft)
    check_joins(draft, flow, diagnostics)
    check_references(draft, flow, diagnostics)
    check_bare_paths(draft, diagnostics)
    check_children(draft, find, diagnostics)
    of_child = questions_finder(find or (lambda _: None))
    outcomes = NegativeOutcomes(draft.definition, draft.doubtful, of_child)
    check_negative_outcomes(draft, outcomes, diagnostics)
    check_forgotten_edges(draft, outcomes, diagnostics)
    check_reads(draft, outcomes.dataflow, diagnostics)
    check_context(draft, flow, outcomes.dataflow, diagnostics)
    check_inputs(draft.definition, diagnostics)
    check_output(draft, outcomes.dataflow, diagnostics)
    check_triggers(draft.definition, diagnostics)
    check_stops(draft.definition.header, diagnostics)
    if not diagnostics.errors:
        check_false_approval(draft.definition, outcomes, diagnostics)
        check_accepted_refusals(draft, outcomes.dataflow, diagnostics)
