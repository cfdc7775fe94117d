"""A Job's output as people and programs are shown it. A parent's templates read it whole."""

from collections.abc import Callable, Sequence
from functools import reduce

from workflows.definition.credentials import HIDDEN
from workflows.definition.slots import Path
from workflows.definition.values import Json
from workflows.models import Job
from workflows.redaction import Redaction


def shown_output(job: Job, hide: Callable[[Json], Json]) -> Json:
    """Read the output, with `hide` applied. A value that is made from a `secret` is hidden too.

    `hide` finds a secret by its value, and so misses `true`, or what a filter has changed.
    """
    output = job.output
    if output is None or job.definition.output is None:
        return None

    def hide_value(value: Json, references: Sequence[tuple[str, ...]]) -> Json:
        if isinstance(value, dict | list) or hide(value) == value:
            for reference in references:
                value = _hide_as_if_at(job, reference, value)
        return value

    references = {
        slot.path[1:]: sorted(slot.template.references) for slot in job.definition.output.slots
    }

    def visit(value: Json, path: Path) -> Json:
        if path in references:
            return hide_value(value, references[path])
        if isinstance(value, dict):
            return {key: visit(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [visit(item, (*path, index)) for index, item in enumerate(value)]
        return value

    has_secrets = any(node.secret for node in job.definition.graph.nodes.values())
    return hide(visit(output, ()) if has_secrets else output)


def _hide_as_if_at(job: Job, reference: tuple[str, ...], value: Json) -> Json:
    """Hide in `value` what would be hidden at the place in a step that a template reads."""
    nodes = job.definition.graph.nodes
    match reference:
        case ("steps", id, *names) if id in nodes:
            sources = [id]
        case ("context", *names):
            sources = [id for id, node in nodes.items() if node.writes_context]
        case _:
            return value
    for id in (id for id in sources if nodes[id].secret):
        placed = reduce(lambda inner, name: {name: inner}, reversed(names), value)
        value = Redaction.of(job).hide_secret_outputs(id, placed)
        for name in names:
            value = value.get(name, HIDDEN) if isinstance(value, dict) else HIDDEN
    return value
