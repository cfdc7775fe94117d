"""Looks up, in the format's JSON Schema, what may stand at a path and what it means."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from workflows.definition.json_schema import json_schema
from workflows.definition.node import Node
from workflows.definition.registry import node_kinds
from workflows.definition.slots import Path
from workflows.definition.values import Json

_TYPE_NAMES = {"string": "text", "object": "mapping", "array": "list"}


@dataclass(frozen=True)
class Field:
    """One place in a definition, such as a node's `timeout`."""

    schema: Json
    is_required: bool = False
    # What is written there now. For a node, its `type` decides which fields it has.
    data: Json = None

    @property
    def forms(self) -> list[Json]:
        """The schemas of the forms that it may take, the declared one first."""
        return list(_forms(self.schema, self.data))

    @property
    def is_node(self) -> bool:
        return bool(self.schema.get("$ref") == "#/$defs/AnyNode")

    @property
    def is_condition(self) -> bool:
        return any(form.get("title") == "condition" for form in self.forms)

    def members(self) -> dict[str, "Field"]:
        data = self.data if isinstance(self.data, dict) else {}
        return {
            name: Field(schema, name in form.get("required", ()), data.get(name))
            for form in self.forms
            for name, schema in form.get("properties", {}).items()
        }

    def at(self, path: Path) -> "Field":
        found = self
        for name in path:
            found = found.members().get(name, _ANY) if isinstance(name, str) else found._item(name)
        return found

    def _item(self, index: int) -> "Field":
        items: Json = next((form["items"] for form in self.forms if "items" in form), {})
        has_item = isinstance(self.data, list) and index < len(self.data)
        return Field(items, data=self.data[index] if has_item else None)

    def choices(self) -> list[Json]:
        """List its fixed values. Text also takes `true` and `false`, but they are not offered."""
        found: list[Json] = []
        for form in self.forms:
            found += form.get("enum", [form["const"]] if "const" in form else [])
            found += [True, False] if form.get("type") == "boolean" else []
        return found

    def type_name(self) -> str:
        declared = self.forms[0]
        if self.is_condition:
            return "condition"
        if "enum" in declared:
            return " | ".join(map(str, declared["enum"]))
        kind = declared.get("type", "any value")
        if kind == "string" or isinstance(kind, list):
            return str(declared.get("title", "text"))
        return str(_TYPE_NAMES.get(kind, kind))

    def summary(self) -> str:
        """Give its type, and whether it is required or what its default is."""
        default = self.schema.get("default")
        if self.is_required:
            return f"{self.type_name()}, required"
        if default in (None, "", [], {}):
            return self.type_name()
        shown = default if isinstance(default, str) else json.dumps(default)
        return f"{self.type_name()}, by default {shown}"

    def description(self) -> str:
        described = (each.get("description") for each in (self.schema, *self.forms))
        return " ".join(next(filter(None, described), "").split())


_ANY = Field({})


def document_field(data: Json) -> Field:
    return Field({"$ref": _schema()["$ref"]}, data=data)


def node_field(type_name: str) -> Field:
    return Field({"$ref": "#/$defs/AnyNode"}, data={"type": type_name})


def _schema() -> dict[str, Json]:
    return _schema_with(tuple(node_kinds().items()))


@lru_cache(maxsize=1)
def _schema_with(kinds: tuple[tuple[str, type[Node]], ...]) -> dict[str, Json]:
    """Build the schema once for each set of node kinds, since a host may register one late."""
    return json_schema()


def _forms(schema: Json, data: Json) -> Iterator[Json]:
    if not isinstance(schema, dict):
        yield {}
    elif "$ref" in schema:
        yield from _forms(_schema()["$defs"][schema["$ref"].rpartition("/")[2]], data)
    elif alternatives := schema.get("anyOf") or schema.get("oneOf"):
        for each in alternatives:
            yield from _forms(each, data)
    elif schema is _schema()["$defs"]["AnyNode"]:
        written = data.get("type") if isinstance(data, dict) else None
        kinds = [each for each in schema["allOf"] if _type_of(each) == written]
        yield from _forms(kinds[0]["then"], data) if kinds else [_common_fields(schema)]
    else:
        yield schema


def _type_of(case: Json) -> Json:
    return case["if"]["properties"]["type"]["const"]


def _common_fields(any_node: Json) -> Json:
    """Describe a node whose type is not known yet."""
    some_kind = next(_forms(any_node["allOf"][0]["then"], None))["properties"]
    properties = {name: some_kind[name] for name in Node.model_fields}
    return {"properties": properties, "required": any_node["required"]}
