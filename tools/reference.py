"""Writes the node reference and the JSON Schema from the node classes: `make docs`."""

import json
from collections.abc import Iterator
from pathlib import Path

import approvals.nodes  # noqa: F401 (importing registers the kinds)
import waits.nodes  # noqa: F401
import workflows.nodes  # noqa: F401
from workflows.definition.json_schema import Generator, json_schema
from workflows.definition.node import Node
from workflows.definition.outcomes import TIMEOUT, UNLABELLED
from workflows.definition.registry import node_kinds
from workflows.definition.values import Json

DOCS = Path(__file__).parent.parent / "docs"

GUIDES = {
    "DECISION": "timers.md#decision",
    "DELAY": "timers.md",
    "FAIL": "concepts.md#failure",
    "FIRST_OF": "loops.md#first_of",
    "RUN_WORKFLOW": "children.md",
    "FOR_EACH": "loops.md#for_each",
    "HTTP": "http.md",
    "IF": "templates.md#conditions",
    "PYTHON": "python.md#steps",
    "RESPOND": "responses.md",
    "SEND_EMAIL": "email.md",
    "SEND_SLACK": "slack.md#messages",
    "SEND_WHATSAPP": "whatsapp.md",
    "SET": "templates.md#values",
    "SLACK_APPROVAL": "slack.md#approvals",
    "STORAGE": "storage.md",
    "SWITCH": "definitions.md#labels",
    "WAIT_FOR_APPROVAL": "approvals.md",
    "WAIT_FOR_CALLBACK": "links.md",
    "WAIT_FOR_EVENT": "events.md",
    "WAKEUP_TIMER": "timers.md#wakeup_timer",
}

INTRODUCTION = """\
<!-- `make docs` writes this page from the node classes. Edit those. -->

# Node reference

A field marked † takes a [template](templates.md). Any node but `FAIL` and `FIRST_OF` may also have
[`error` edges](concepts.md#failure). [Definitions](definitions.md) describes the file, and how to
get these descriptions in your editor.
"""

_NAMES = {"string": "text", "object": "mapping", "array": "list", None: "any value"}
_BOUNDS = (("minimum", "maximum", ""), ("minLength", "maxLength", " characters"))
_OWN_LABEL = "labels of your own"
# They share the fields of an approval's form, but are never rendered.
_WITHOUT_TEMPLATES = ("InputField", "InputValue", "ListItem")
_TEMPLATE = r"\{[{%]"


def files() -> dict[Path, str]:
    schema = json_schema()
    return {
        DOCS / "reference/nodes.md": "\n".join(_page(schema["$defs"])),
        DOCS / "workflow.schema.json": json.dumps(schema, indent=1, ensure_ascii=False) + "\n",
    }


def _page(models: Json) -> Iterator[str]:
    kinds = dict(sorted(node_kinds().items()))
    yield INTRODUCTION
    yield "| Type | Does |\n|---|---|"
    for name, kind in kinds.items():
        yield f"| [`{name}`](#{name.lower()}) | {_summary(models[kind.__name__])} |"
    yield "\n## Workflow\n"
    yield from _table(models["Header"])
    yield "## Every node\n"
    yield from _table(Node.model_json_schema(schema_generator=Generator))
    for name, kind in kinds.items():
        model = models[kind.__name__]
        yield f"## {name}\n\n{_summary(model)} [More]({GUIDES[name]}).\n"
        yield from _table(model, without=frozenset(Node.model_fields))
        yield f"- **Output:** {_outputs(kind)}\n- **Edges:** {_labels(kind)}\n"
    yield "## Parts\n"
    shown = {"AnyNode", "Header", *(kind.__name__ for kind in kinds.values())}
    for name in sorted(models.keys() - shown):
        yield f"### {name}\n"
        if summary := _summary(models[name]):
            yield f"{summary}\n"
        yield from _table(models[name])


def _summary(schema: Json) -> str:
    return " ".join(schema.get("description", "").split())


def _table(model: Json, without: frozenset[str] = frozenset()) -> Iterator[str]:
    required = model.get("required", ())
    fields = {name: field for name, field in model["properties"].items() if name not in without}
    if not fields:
        return
    yield "| Field | Type | Default | Meaning |\n|---|---|---|---|"
    for name in sorted(fields, key=lambda name: name not in required):
        field = fields[name]
        if "description" not in field:
            raise SystemExit(f"Give the field {name} of {model['title']} a docstring.")
        default = "required" if name in required else _default(field.get("default"))
        mark = " †" if _takes_template(field) and model["title"] not in _WITHOUT_TEMPLATES else ""
        yield f"| `{name}`{mark} | {_type(field)} | {default} | {_summary(field)} |"
    yield ""


def _default(value: Json) -> str:
    if value in (None, "", []):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _takes_template(field: Json) -> bool:
    takes_anything = field.keys() <= {"default", "description"}
    inner = field.get("anyOf", ())
    return takes_anything or field.get("pattern") == _TEMPLATE or any(map(_takes_template, inner))


def _type(field: Json) -> str:
    """The first of several forms is the declared one. The others are converted to it."""
    if forms := field.get("anyOf"):
        bounds = {key: value for key, value in field.items() if key.startswith(("min", "max"))}
        is_condition = any(form.get("title") == "condition" for form in forms)
        return "condition" if is_condition else _type(forms[0] | bounds)
    if name := field.get("$ref", "").rpartition("/")[2]:
        return "node" if name == "AnyNode" else f"[{name}](#{name.lower()})"
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    kind = field.get("type")
    name = "text" if isinstance(kind, list) else field.get("title") or _NAMES.get(kind, kind)
    if kind == "array":
        most = f" (up to {field['maxItems']:,})" if "maxItems" in field else ""
        return f"list of {_type(field['items'])}{most}"
    for least, most, unit in _BOUNDS:
        if most in field:
            start = f"{field[least]:,} to" if least in field else "up to"
            return f"{name}, {start} {field[most]:,}{unit}"
    return str(name)


def _outputs(kind: type[Node]) -> str:
    if kind.outputs is None:
        return "as above"
    return ", ".join(f"`{name}`" for name in kind.outputs) or "none"


def _labels(kind: type[Node]) -> str:
    node, offered = kind.model_construct(), {_OWN_LABEL, *([TIMEOUT] if kind.waits else [])}
    labels = {label for route in node.routes(offered) + node.routes(()) for label in route.labels}
    words = {UNLABELLED: "unlabelled", _OWN_LABEL: _OWN_LABEL}
    return ", ".join(sorted(words.get(label, f"`{label}`") for label in labels)) or "none"


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
