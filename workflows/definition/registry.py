"""The node kinds that definitions may use, by their `type`."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import TypeVar

from workflows.definition.node import Node
from workflows.registries import Registry

Kind = TypeVar("Kind", bound=type[Node])

_kinds = Registry[type[Node]]("node type")


def register_node(name: str) -> Callable[[Kind], Kind]:
    def register(kind: Kind) -> Kind:
        _kinds.register(name, kind)
        return kind

    return register


def node_kinds() -> Mapping[str, type[Node]]:
    return MappingProxyType(_kinds)
