"""The node kinds that definitions may use, by their `type`."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import TypeVar

from workflows.definition.node import Node

Kind = TypeVar("Kind", bound=type[Node])

_kinds: dict[str, type[Node]] = {}


def register_node(name: str) -> Callable[[Kind], Kind]:
    def register(kind: Kind) -> Kind:
        if name in _kinds:
            raise ValueError(f"The node type {name} is already registered, by {_kinds[name]}.")
        _kinds[name] = kind
        return kind

    return register


def node_kinds() -> Mapping[str, type[Node]]:
    return MappingProxyType(_kinds)
