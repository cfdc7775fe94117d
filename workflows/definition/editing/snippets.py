"""A small working piece of a definition for each node type."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import count
from string import Template
from typing import NamedTuple

from workflows.definition.editing.field_help import Field, node_field
from workflows.definition.loader import load_document
from workflows.definition.node import Node
from workflows.definition.values import Json

_SAMPLES_BY_TYPE: dict[str, Json] = {
    "duration": "PT1H",
    "duration or timestamp": "PT1H",
    "condition": "job.mode == 'test'",
    "text": "example",
}


@dataclass(frozen=True)
class Samples:
    """The workspace's own values that a snippet is filled in with."""

    address: str
    connection: str
    workflow: str
    step: str
    args: Mapping[str, Json]


class Snippet(NamedTuple):
    # Each is a YAML list, and `edges` may be empty.
    nodes: str
    edges: str
    # The node that an edge leads into.
    first_id: str


def snippet_for(type_name: str, samples: Samples, taken_ids: Collection[str]) -> Snippet:
    written = _built_in().get(type_name) or {"nodes": _from_schema(type_name, samples)}
    nodes, edges = Template(written["nodes"]), Template(written.get("edges", ""))
    values = {name: json.dumps(value, ensure_ascii=False) for name, value in vars(samples).items()}
    names = [name for name in nodes.get_identifiers() if name not in values]
    suffixes = ("" if number == 1 else f"_{number}" for number in count(1))
    suffix = next(end for end in suffixes if all(name + end not in taken_ids for name in names))
    values |= {name: name + suffix for name in names}
    return Snippet(nodes.substitute(values), edges.substitute(values), names[0] + suffix)


@cache
def _built_in() -> dict[str, dict[str, str]]:
    text = files("workflows.definition.editing").joinpath("snippets.yaml").read_text("utf-8")
    return dict(load_document(text).data)


def _from_schema(type_name: str, samples: Samples) -> str:
    """Write a snippet for a host's kind, with each field that is required or has `examples`."""
    id = re.sub(r"[^a-z0-9]+", "_", type_name.lower())[:50]
    fields = {"type": type_name} | dict(_sample_members(node_field(type_name), samples))
    lines = "".join(f"  {name}: {json.dumps(value)}\n" for name, value in fields.items())
    return f"- id: $new_{id}\n{lines.replace('$', '$$')}"


def _sample_members(owner: Field, samples: Samples) -> Iterator[tuple[str, Json]]:
    for name, member in owner.members().items():
        is_common = owner.is_node and name in Node.model_fields
        if not is_common and (member.is_required or "examples" in member.schema):
            yield name, _sample(name, member, samples)


def _sample(name: str, field: Field, samples: Samples) -> Json:
    if examples := field.schema.get("examples"):
        return examples[0]
    if name == "connection":
        return samples.connection
    if name == "nodes":
        return [{"id": "in_body", "type": "SET", "values": {"done": True}}]
    match field.type_name():
        case "address":
            return samples.address
        case "integer" | "number":
            return field.forms[0].get("minimum", 1)
        case "list":
            return [_sample("", field.at((0,)), samples)]
        case "mapping":
            return dict(_sample_members(field, samples))
        case other:
            return _SAMPLES_BY_TYPE.get(other) or next(iter(field.choices()), "example")
