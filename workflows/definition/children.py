"""What a definition says of its child workflows, and what is known of them before they run."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from workflows.definition.graph import Definition

# How many levels of children a Job may have below it.
MAX_DEPTH = 10

# Finds the latest definition of one of the workspace's workflows, by its slug.
FindWorkflow: TypeAlias = Callable[[str], "Definition | None"]


class Telling(NamedTuple):
    """What shows one of a child's ways to say no."""

    # Parts of the `RUN_WORKFLOW` step's outputs, such as "output.approved", in order. The parent
    # must test one of them.
    names: tuple[str, ...] = ()
    # A JSON pair: what the child's definition fixes of its `output` after a yes, and after the no.
    examples: str = ""


ANY_OUTPUT = Telling(("output",))


class ChildCall(NamedTuple):
    # None if a template names it.
    slug: str | None
    awaited: bool
    node: str = ""


class Questions(NamedTuple):
    """What a workflow asks, itself or through the children that it waits for."""

    # Something in it can end with a "no".
    asks: bool = False
    # It can complete after that.
    completes_on_no: bool = False
    # People approve or reject something in it.
    approves: bool = False
    # For each "no" that it can complete on, what shows it.
    telling: frozenset[Telling] = frozenset({ANY_OUTPUT})


def child_slugs(definition: Definition) -> dict[str, str]:
    """Map the id of each node that runs a child to the child's slug, unless that is templated."""
    calls = {id: definition.node(id).child_call for id in definition.ids}
    return {id: call.slug for id, call in calls.items() if call and call.slug}


def describe_cycle(slugs: list[str]) -> str:
    return f"A workflow can't run itself, even through others: {' → '.join(slugs)}."
