"""Checks the editor's text, and returns its errors, warnings, graph and the lines of its nodes."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from ezflow.console.graph import Progress, describe_graph
from ezflow.console.shell import Visit
from ezflow.console.workflows.versions import with_plain_newlines
from workflows.catalog import why_no_clean_up
from workflows.definition.checks import (
    CheckedDefinition,
    DefinitionError,
    Diagnostic,
    check_definition,
)
from workflows.definition.editing.outline import Outline
from workflows.definition.graph import Definition
from workflows.definition.loader import load_document
from workflows.definition.values import to_json
from workflows.errors import EzFlowError
from workflows.models import Workflow
from workflows.models.catalog import latest_definition
from workflows.workspaces.requirements import warnings_about_setup


class Verdict(NamedTuple):
    errors: Sequence[Diagnostic]
    # The first and last line of each node. They are known even if the text has faults.
    lines: Mapping[str, tuple[int, int]]
    warnings: Sequence[Diagnostic] = ()
    graph: dict[str, Any] | None = None
    digest: str = ""


def typed_text(visit: Visit) -> str:
    return with_plain_newlines(visit.request.POST.get("source", ""))


def check_text(visit: Visit, source: str) -> CheckedDefinition:
    find = partial(latest_definition, visit.workspace.id)
    return check_definition(source, visit.workspace.slug, find)


def examine(visit: Visit, source: str, slug: str | None) -> Verdict:
    """Check a text as saving would. `slug` is that of the workflow which is being edited."""
    lines = Outline(source).node_lines()
    try:
        checked = check_text(visit, source)
    except DefinitionError as error:
        return Verdict(error.errors, lines)
    except EzFlowError as error:
        return Verdict([Diagnostic(None, None, error.message)], lines)
    definition = checked.definition
    errors = [
        Diagnostic(None, field, message, *(load_document(source).position([field]) or ()))
        for field, message in _clashes(visit, definition, slug).items()
        if message
    ]
    warnings = [*checked.warnings, *warnings_about_setup(visit.workspace.id, checked)]
    return Verdict(errors, lines, warnings, linked_graph(definition), digest_of(definition))


def linked_graph(
    definition: Definition, progress: Mapping[str, Progress] | None = None
) -> dict[str, Any]:
    """Describe a graph whose nodes are links, which the editor's script takes to their lines."""
    return describe_graph(definition, progress, href="#editor")


def digest_of(definition: Definition) -> str:
    """Hash a definition, so that the page can tell whether a test run is still of its text."""
    return hashlib.sha256(to_json(definition.document).encode()).hexdigest()


def _clashes(visit: Visit, definition: Definition, slug: str | None) -> dict[str, str | None]:
    """Say, by field, what saving would refuse because of the workspace's other workflows."""
    clashes: dict[str, str | None] = {}
    if slug is None:
        if Workflow.objects.filter(workspace=visit.workspace, slug=definition.slug).exists():
            clashes["slug"] = (
                f'There is already a workflow "{definition.slug}". Choose another slug.'
            )
    elif slug != definition.slug:
        clashes["slug"] = f'It must stay "{slug}". For another slug, make a new workflow.'
    if on_abort := definition.header.on_abort:
        clashes["onAbort"] = why_no_clean_up(visit.workspace, definition.slug, on_abort)
    return clashes
