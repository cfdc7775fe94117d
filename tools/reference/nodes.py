"""nodes.md, from the node classes."""

from collections.abc import Iterator

from tools.reference.markdown import Parts, code_list, default_value, one_line, table
from workflows.definition.json_schema import Generator
from workflows.definition.node import Node
from workflows.definition.outcomes import TIMEOUT, UNLABELLED
from workflows.definition.registry import node_kinds
from workflows.definition.values import Json

# The page that explains each kind.
GUIDES = {
    "DECISION": "timers.md",
    "DELAY": "timers.md",
    "FAIL": "concepts.md",
    "FIRST_OF": "loops.md",
    "RUN_WORKFLOW": "children.md",
    "FOR_EACH": "loops.md",
    "HTTP": "http.md",
    "IF": "templates.md",
    "PYTHON": "python.md",
    "RESPOND": "responses.md",
    "SEND_EMAIL": "email.md",
    "SEND_SLACK": "slack.md",
    "SEND_WHATSAPP": "whatsapp.md",
    "SET": "templates.md",
    "SLACK_APPROVAL": "slack.md",
    "STORAGE": "storage.md",
    "SWITCH": "definitions.md",
    "WAIT_FOR_APPROVAL": "approvals.md",
    "WAIT_FOR_CALLBACK": "links.md",
    "WAIT_FOR_EVENT": "events.md",
    "WAKEUP_TIMER": "timers.md",
}

_NAMES = {"string": "text", "object": "mapping", "array": "list", None: "any value"}
_BOUNDS = (("minimum", "maximum", ""), ("minLength", "maxLength", " characters"))
_OWN_LABEL = "labels of your own"
# They share the fields of an approval's form, but are never rendered.
_WITHOUT_TEMPLATES = ("InputField", "InputValue", "ListItem")
_TEMPLATE = r"\{[{%]"


def parts(models: Json) -> Parts:
    return {"nodes": _blocks(models)}


def _blocks(models: Json) -> Iterator[str]:
    kinds = dict(sorted(node_kinds().items()))
    index = [
        (f"[`{name}`](#{name.lower()})", _summary(models[kind.__name__]))
        for name, kind in kinds.items()
    ]
    yield table(("Type", "Does"), index)
    yield "## Workflow"
    yield _table(models["Header"])
    yield "## Every node"
    yield _table(Node.model_json_schema(schema_generator=Generator))
    for name, kind in kinds.items():
        model = models[kind.__name__]
        yield f"## {name}"
        yield f"{_summary(model)} [More]({GUIDES[name]})."
        yield _table(model, without=frozenset(Node.model_fields))
        yield f"- **Output:** {_outputs(kind)}\n- **Edges:** {_labels(kind)}"
    yield "## Parts"
    shown = {"AnyNode", "Header", *(kind.__name__ for kind in kinds.values())}
    for name in sorted(models.keys() - shown):
        yield f"### {name}"
        yield _summary(models[name])
        yield _table(models[name])


def _summary(schema: Json) -> str:
    return one_line(schema.get("description", ""))


def _table(model: Json, without: frozenset[str] = frozenset()) -> str:
    required = model.get("required", ())
    fields = {name: field for name, field in model["properties"].items() if name not in without}
    rows = []
    for name in sorted(fields, key=lambda name: name not in required):
        field = fields[name]
        if "description" not in field:
            raise SystemExit(f"Give the field {name} of {model['title']} a docstring.")
        default = "required" if name in required else default_value(field.get("default"))
        mark = " †" if _takes_template(field) and model["title"] not in _WITHOUT_TEMPLATES else ""
        rows.append((f"`{name}`{mark}", _type(field), default, _summary(field)))
    return table(("Field", "Type", "Default", "Meaning"), rows)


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
        return code_list(field["enum"])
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
    return code_list(kind.outputs) or "none"


def _labels(kind: type[Node]) -> str:
    node, offered = kind.model_construct(), {_OWN_LABEL, *([TIMEOUT] if kind.waits else [])}
    labels = {label for route in node.routes(offered) + node.routes(()) for label in route.labels}
    words = {UNLABELLED: "unlabelled", _OWN_LABEL: _OWN_LABEL}
    return ", ".join(sorted(words.get(label, f"`{label}`") for label in labels)) or "none"
