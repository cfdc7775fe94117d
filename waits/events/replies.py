"""Which edges the recipient of a message may choose, and which one their reply names."""

import unicodedata
from collections.abc import Collection
from uuid import UUID

from waits.models import CommWaitPool
from waits.nodes.messages import MessageNode, SentButton, message_id, nodes_upstream
from waits.nodes.sessions import Decision
from waits.nodes.wait_data import ListeningData
from waits.stored_data import read_data
from workflows.models import Step

# A question is no answer, and after the last two a sentence goes on. Greek asks with ";".
_KEPT_MARKS = ("QUESTION", "INTERROBANG", "COLON")
# Keyboards curl an apostrophe, and mail programs add marks that can't be seen.
_AS_TYPED = str.maketrans("\u2019", "'", "\u200b\u200e\u200f\u202a\u202b\u202c\ufe0f\ufeff")


def button_actions(wait: CommWaitPool, message_ids: Collection[str]) -> dict[str, set[str]]:
    found = open_buttons(wait, message_ids)
    return {id: {button.action for button in buttons} for id, buttons in found.items()}


def open_buttons(wait: CommWaitPool, message_ids: Collection[str]) -> dict[str, list[SentButton]]:
    """Find each message's buttons, as they were sent, by the message's id.

    Buttons that have answered an earlier decision are left out: their question is settled.
    """
    definition = wait.job.definition

    def step_id(node_id: str) -> UUID:
        return wait.job.step_id(node_id, wait.index[: len(definition.enclosing(node_id))])

    upstream = [definition.node(id) for id in nodes_upstream(definition, wait.node_id)]
    decisions = [node.id for node in upstream if isinstance(node, Decision)]
    senders = [
        node
        for node in upstream
        if isinstance(node, MessageNode) and message_id(step_id(node.id)) in message_ids
    ]
    ids = [step_id(id) for id in (*decisions, *(node.id for node in senders))]
    steps = {s.node_id: s for s in Step.objects.filter(id__in=ids, status=Step.Status.COMPLETED)}
    # Only a message from outside the loop is about more than one round.
    is_shared = any(len(definition.enclosing(node.id)) < len(wait.index) for node in senders)
    rounds = _earlier_rounds(wait) if is_shared else []
    found = {}
    for node in senders:
        buttons = node.sent_buttons(steps[node.id].input) if node.id in steps else []
        actions = {button.action for button in buttons}
        since = [
            steps[id]
            for id in decisions
            if id in steps and node.id in nodes_upstream(definition, id)
        ]
        depth = len(definition.enclosing(node.id))
        since += [step for step in rounds if step.index[:depth] == wait.index[:depth]]
        if not any(actions & set(step.labels) and not step.output["timedOut"] for step in since):
            found[message_id(step_id(node.id))] = buttons
    return found


def _earlier_rounds(wait: CommWaitPool) -> list[Step]:
    """List this decision's completed steps in earlier rounds of loops that go one at a time."""
    parallel = read_data(wait, ListeningData)["parallel"]
    if wait.kind != "decision" or all(parallel):
        return []

    def is_earlier(step: Step) -> bool:
        for theirs, ours, side_by_side in zip(step.index, wait.index, parallel, strict=True):
            if theirs != ours:
                return theirs < ours and not side_by_side
        return False

    steps = Step.objects.filter(
        job_id=wait.job_id, node_id=wait.node_id, status=Step.Status.COMPLETED
    )
    return list(filter(is_earlier, steps.defer("sealed_input")))


def offers_press(wait: CommWaitPool, message_id: str, action: str) -> bool:
    """Say whether a timer or decision lets the recipient of this message choose the action."""
    if wait.node_id not in wait.job.definition.ids:
        return False  # It has ended, and an upgrade has removed its node.
    replies = getattr(wait.job.definition.node(wait.node_id), "replies", None) or ()
    return action in replies or action in button_actions(wait, [message_id]).get(message_id, ())


def label_named(text: str, labels: Collection[str], buttons: Collection[SentButton]) -> str | None:
    """Find the label that the whole text names, by itself or by the words on its button.

    Case, spacing and closing punctuation don't count. A text that could mean two names neither.
    """
    said = _normalized(text)
    exact = {label for label in labels if label == text.strip()}
    named = exact or {label for label in labels if said and _normalized(label) == said}
    named |= {action for words, action in buttons if said and _normalized(words) == said}
    return named.pop() if len(named) == 1 else None


def _normalized(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_AS_TYPED)
    words = " ".join(plain.split()).lstrip("¡")
    return words.rstrip(" " + "".join(filter(_is_closing_mark, set(words))))


def _is_closing_mark(char: str) -> bool:
    name, category = unicodedata.name(char, ""), unicodedata.category(char)
    # An opening bracket closes nothing, so the "[…]" of a text that was cut still counts.
    return category[0] == "P" and category != "Ps" and not any(k in name for k in _KEPT_MARKS)
