"""Nodes that send a tracked message, the stages that it passes, and finding one upstream."""

import base64
import hashlib
import re
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple
from uuid import UUID

from workflows.definition.error_messages import quoted
from workflows.definition.fields import label_text
from workflows.definition.graph import Definition
from workflows.definition.node import Node, StepRun
from workflows.definition.outcomes import ERROR, TIMEOUT
from workflows.definition.values import Json

# Those of the subclasses of `MessageNode`.
COMMUNICATION_TYPES: set[str] = set()

# Each stage on the way to an answer, and the stages that it proves.
PROGRESS = {
    "delivered": {"delivered"},
    "opened": {"opened", "delivered"},
    "read": {"read", "delivered"},
    "clicked": {"clicked", "opened", "read", "delivered"},
    "replied": {"replied", "opened", "read", "delivered"},
}
FAILURES = ("bounced", "failed")
STAGES = (*PROGRESS, *FAILURES, "unsubscribed")

MESSAGE_ID = re.compile("[a-z2-7]{26}")


def message_id(step_id: UUID) -> str:
    """Derive a message's id: known before the send, the same on each attempt, and no secret."""
    return base64.b32encode(hashlib.sha256(step_id.bytes).digest())[:26].decode().lower()


def choosable(action: str) -> str:
    """Checks a button's action."""
    if action in (TIMEOUT, ERROR):
        raise ValueError(f"No button can choose {quoted(action)}.")
    return action


class SentButton(NamedTuple):
    words: str
    action: str


class MessageNode(Node):
    """Its step's output is `{"correlationId": message_id(step_id)}`."""

    communication_type: ClassVar[str]

    outputs = ("correlationId",)
    only_tells = True

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        COMMUNICATION_TYPES.add(cls.communication_type)

    def has_buttons(self) -> bool:
        """Say whether it offers its recipient a choice. On saving, a template counts as one."""
        return bool(getattr(self, "buttons", None))

    def button_actions(self, step_input: Json) -> set[str]:
        return {button.action for button in self.sent_buttons(step_input)}

    def sent_buttons(self, step_input: Json) -> list[SentButton]:
        """Read the buttons that were sent from the step's rendered fields."""
        buttons = step_input.get("buttons") or []
        return [
            SentButton(label_text(button.get("label", "")), label_text(button["action"]))
            for button in (buttons if isinstance(buttons, list) else [buttons])
            if isinstance(button, dict) and "action" in button
        ]


def nodes_upstream(definition: Definition, node_id: str) -> set[str]:
    """Find the nodes that lead to a node, or to a loop around it."""
    peers = (*definition.enclosing(node_id), node_id)
    return {id for peer in peers for id in definition.graph_of(peer).ancestors(peer)}


def possibly_nearest_messages(definition: Definition, node_id: str) -> list[MessageNode]:
    """Find the message nodes from which a path leads to a node with no other message on it."""
    found, seen, pending = {}, {node_id}, [node_id]
    while pending:
        id = pending.pop()
        sources = [edge.source for edge in definition.graph_of(id).incoming[id]]
        for source in set(sources or definition.enclosing(id)[-1:]) - seen:
            seen.add(source)
            if isinstance(node := definition.node(source), MessageNode):
                found[source] = node
            else:
                pending.append(source)
    return [found[id] for id in sorted(found)]


def messages_upstream(
    definition: Definition, node_id: str, communication_type: str | None = None
) -> Iterator[set[str]]:
    """Yield the message nodes upstream of a node: in its loop item, then in each scope around."""
    for peer in reversed((*definition.enclosing(node_id), node_id)):
        graph = definition.graph_of(peer)
        yield {
            node.id
            for node in map(definition.node, graph.ancestors(peer))
            if isinstance(node, MessageNode)
            and communication_type in (None, node.communication_type)
        }


def nearest_messages(
    run: StepRun, node_id: str, communication_type: str | None = None
) -> dict[str, str]:
    """Find the last messages sent on the way to a step: their types by id, latest first.

    There are several where branches that each sent one have joined.
    """
    definition = run.definition
    for upstream in filter(None, messages_upstream(definition, node_id, communication_type)):
        if sent := {id: step_id for id, step_id in run.completed.items() if id in upstream}:
            earlier = set().union(*(definition.graph_of(id).ancestors(id) for id in sent))
            return {
                message_id(step_id): node.communication_type
                for id, step_id in sent.items()
                if id not in earlier and isinstance(node := definition.node(id), MessageNode)
            }
    return {}
