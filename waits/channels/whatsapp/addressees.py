"""Whom each message reached, so that a reply which quotes nothing can be matched by its sender.

A reply may name its sender by another number than the one dialled, or by a user id alone.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable

from waits.events.messages import Outbox
from waits.models import Addressee, Message
from workflows.definition.values import is_searchable


def remember(names: Iterable[tuple[Message, str]]) -> None:
    pairs = sorted({(message.id, name) for message, name in names if is_searchable(name)})
    rows = [Addressee(message_id=id, name=name) for id, name in pairs]
    Addressee.objects.bulk_create(rows, ignore_conflicts=True)


def forget(messages: Collection[Message]) -> None:
    """Nobody saw them, so no reply is about them."""
    if messages:
        Addressee.objects.filter(message__in=messages).delete()


class Conversations:
    """The messages that reached any of some people, read in two queries."""

    def __init__(self, outbox: Outbox, names: Iterable[str]) -> None:
        rows = Addressee.objects.filter(**{f"message__{k}": v for k, v in outbox.scope.items()})
        self._dialled: dict[str, set[str]] = defaultdict(set)
        self._messages: dict[str, list[Message]] = defaultdict(list)
        known = rows.filter(name__in=set(filter(is_searchable, names)))
        for name, recipient in known.values_list("name", "message__recipient").distinct():
            self._dialled[name] |= {name, recipient.removeprefix("+")}
        everyone = set().union(*self._dialled.values())
        for row in rows.filter(name__in=everyone).select_related("message"):
            self._messages[row.name].append(row.message)

    def last_to(self, names: Collection[str], written_at: int) -> Message | None:
        """A reply that was held up is not about a message sent after it was written.

        If all were sent after it, the clocks may disagree, and that must not lose an answer.
        """
        same = {other for name in names for other in self._dialled[name]}
        return max(
            (message for name in same for message in self._messages[name]),
            key=lambda message: (int(message.sent_at.timestamp()) <= written_at, message.sent_at),
            default=None,
        )
