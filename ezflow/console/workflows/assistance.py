"""The editor's completion, help and palette. Offsets are in UTF-16 units, as a browser counts."""

from django.http import HttpResponse, JsonResponse

from ezflow.console.shell import Visit
from ezflow.console.workflows.text_checks import typed_text
from workflows.definition.children import child_slugs
from workflows.definition.editing.completion import complete
from workflows.definition.editing.field_help import node_field
from workflows.definition.editing.insertion import insert_node
from workflows.definition.editing.outline import Outline
from workflows.definition.editing.snippets import Samples
from workflows.definition.registry import node_kinds
from workflows.definition.steps import Step, registered
from workflows.errors import EzFlowError, NotFoundError
from workflows.models.catalog import definition_of, user_workflows
from workflows.workspaces.models import Mode

_MAX_CHILDREN_TRIED = 20


def completions(visit: Visit) -> HttpResponse:
    text = typed_text(visit)
    found = complete(text, _cursor(visit, text))
    return JsonResponse(
        {
            "start": _units(text, found.start),
            "end": _units(text, found.end),
            "offers": [offer._asdict() for offer in found.offers],
            "help": found.help and found.help._asdict(),
        }
    )


def snippet(visit: Visit) -> HttpResponse:
    text, type_name = typed_text(visit), visit.request.POST.get("type", "SET")
    try:
        if type_name not in node_kinds():
            raise NotFoundError("kind_not_found", f"There is no node type {type_name[:80]!r}.")
        added = insert_node(text, _cursor(visit, text), type_name, _samples(visit, type_name, text))
    except EzFlowError as error:
        return JsonResponse({"message": f"Nothing was added. {error.message}"}, status=error.status)
    label = f", with a new edge labelled “{added.label}”" if added.label else ""
    place = f" after {added.follows}{label}" if added.follows else ", with no edge into it"
    edits = [
        {"start": _units(text, edit.start), "end": _units(text, edit.end), "text": edit.text}
        for edit in added.edits
    ]
    first_line, _ = Outline(added.applied_to(text)).node_lines().get(added.node_id, (1, 1))
    message = f"Added {added.node_id}{place}."
    return JsonResponse({"edits": edits, "line": first_line, "message": message})


def palette() -> dict[str, str]:
    """Map each node type, a host's own too, to what it does."""
    return {name: node_field(name).description() for name in sorted(node_kinds())}


def sample_address(visit: Visit) -> str:
    """Choose an address that can be mailed: the visitor's own, if they are a member."""
    members = visit.workspace.members.order_by("id")
    member = members.filter(email=visit.actor).first() or members.first()
    return member.email if member else "you@example.com"


def _samples(visit: Visit, type_name: str, text: str) -> Samples:
    kinds = node_kinds()[type_name].connection_kinds
    connections = visit.workspace.connections.filter(kind__in=kinds).order_by("-mode", "name")
    connection = connections.values_list("name", flat=True).first()
    steps = [step for step in registered.values() if step.serves(visit.workspace.slug)]
    step = min(steps, key=_effort_to_try, default=None)
    needed = step.required_arguments() if step else []
    return Samples(
        address=sample_address(visit),
        connection=connection or next(iter(kinds), "my-connection"),
        workflow=_sample_child(visit, text) if type_name == "RUN_WORKFLOW" else "",
        step=step.name if step else "my_step",
        args={name: f"{{{{ input.{name} }}}}" for name in needed},
    )


def _effort_to_try(step: Step) -> tuple[bool, int, str]:
    return Mode.TEST not in step.modes, len(step.required_arguments()), step.name


def _sample_child(visit: Visit, text: str) -> str:
    """Choose another workflow that needs no input, and can't lead back to this one."""
    own = Outline(text).root.entry("slug")
    others = user_workflows(visit.workspace).order_by("slug").values_list("slug", "latest_id")
    for slug, version_id in others[:_MAX_CHILDREN_TRIED]:
        child = definition_of(version_id)
        needs_input = any(field.required for field in child.header.inputs or ())
        if not (needs_input or child_slugs(child) or (own and own.value.text.strip("\"'") == slug)):
            return slug
    return "my-child"


def _cursor(visit: Visit, text: str) -> int:
    given = visit.request.POST.get("cursor", "")
    units = int(given[:9]) if given.isdecimal() else 0
    return len(text.encode("utf-16-le", "replace")[: 2 * units].decode("utf-16-le", "ignore"))


def _units(text: str, offset: int) -> int:
    return len(text[:offset].encode("utf-16-le", "replace")) // 2
