"""For channels: registering and finding sent messages, and making events about them.

A channel hands the events made here to `receive`, with its connection as the `source`.
"""

import hashlib
from collections.abc import Iterable

from django.db.models import QuerySet

from waits.events.inbox import NewEvent
from waits.models import Message
from waits.nodes.messages import MESSAGE_ID, message_id
from workflows.db import clock
from workflows.db.bulk import update_rows, writing
from workflows.definition.values import Json, is_searchable
from workflows.models import Effect
from workflows.workspaces.budget import Spender

# At six bytes each once escaped, these still fit in a payload.
_MAX_REPLY_LENGTH = 10_000
# Stands where text was left out, so that what remains can't pass for the whole answer.
CUT = "[…]"
_MAX_REASON_LENGTH = 500


def register_message(
    effect: Effect,
    communication_type: str,
    connection: str,
    recipient: str,
    *,
    keep_request: bool = False,
) -> Message:
    """Record a message before each attempt to send it: a provider may report before it returns."""
    message = Message(
        id=message_id(effect.step_id),
        job_id=effect.job_id,
        workspace=effect.workspace,
        mode=effect.job.mode,
        step_id=effect.step_id,
        node_id=effect.node_id,
        index=effect.index,
        communication_type=communication_type,
        connection=connection,
        recipient=recipient,
        sent_at=clock.now(),
    )
    message.request = effect.request if keep_request else None
    with writing() as writer:
        writer.insert([message], or_update=["sent_at", "sealed_request"])
    return message


def set_provider_id(message: Message, provider_id: str) -> None:
    """Store the provider's id. A bad one is left out, since an error would resend the message."""
    if is_searchable(provider_id):
        message.provider_id = provider_id
        update_rows(Message, [{"id": message.id, "provider_id": provider_id}])


class Outbox:
    """Finds the messages sent over one connection. The ids may be any text from outside."""

    def __init__(self, workspace_id: int, mode: str, connection: str) -> None:
        self.scope = {"workspace_id": workspace_id, "mode": mode, "connection": connection}
        self._sent: QuerySet[Message] = Message.objects.filter(**self.scope)
        # It repeats the index's condition, which SQLite needs in order to use it.
        self._named = self._sent.exclude(provider_id="")

    def by_any_id(self, ids: Iterable[str | None]) -> dict[str, Message]:
        """Find the messages that have one of `ids`, keyed by both our id and the provider's."""
        wanted = {id for id in ids if id and is_searchable(id)}
        found = [*self._sent.filter(id__in=wanted), *self._named.filter(provider_id__in=wanted)]
        return {id: each for each in found for id in (each.id, each.provider_id) if id}

    def by_id(self, id: str) -> Message | None:
        return self._sent.filter(id=id).first() if MESSAGE_ID.fullmatch(id) else None

    def by_provider_id(self, provider_id: str) -> Message | None:
        if not is_searchable(provider_id):
            return None
        return self._named.filter(provider_id=provider_id).order_by("-sent_at").first()


def stage_event(
    message: Message,
    stage: str,
    *,
    id: str | None = None,
    payload: dict[str, Json] | None = None,
    machine_reason: str | None = None,
) -> NewEvent:
    """Make the event for a stage. `machine_reason` says why an open or click looks machine-made."""
    more = {"machineReason": machine_reason[:_MAX_REASON_LENGTH]} if machine_reason else {}
    return _event(message, stage, id, (payload or {}) | more)


def failure_event(
    message: Message,
    stage: str,
    *,
    permanent: bool,
    reason: str,
    id: str | None = None,
    payload: dict[str, Json] | None = None,
) -> NewEvent:
    """Make the event for a message that did not arrive. `stage` is `bounced` or `failed`."""
    more = {"permanent": permanent, "reason": reason[:_MAX_REASON_LENGTH]}
    return _event(message, stage, id, (payload or {}) | more)


def reply_event(
    message: Message, text: str, *, id: str | None = None, payload: dict[str, Json] | None = None
) -> NewEvent:
    """Make the event for a reply. `text` is what the person wrote, without quoted history."""
    if len(text) > _MAX_REPLY_LENGTH:
        text = text[: _MAX_REPLY_LENGTH - len(CUT)] + CUT
    return _event(message, "replied", id, (payload or {}) | {"text": text})


def press_event(
    message: Message, action: str, *, id: str | None = None, payload: dict[str, Json] | None = None
) -> NewEvent:
    """Make the event for a button's press: a click in mail, and a reply in a chat."""
    stage = "clicked" if message.communication_type == "email" else "replied"
    return _event(message, stage, id, (payload or {}) | {"action": action}, action)


def _event(
    message: Message, stage: str, id: str | None, payload: Json, action: str | None = None
) -> NewEvent:
    # An id that the inbox would refuse, such as a long Message-ID, must not cost the event.
    if id and not is_searchable(id):
        id = hashlib.sha256(id.encode(errors="replace")).hexdigest()
    is_answer = stage == "replied" or action is not None
    return NewEvent(
        event=stage,
        correlation_id=message.id,
        communication_type=message.communication_type,
        action=action,
        payload=payload,
        id=id or None,
        # A message takes one press, and a reply that comes again may be matched to another message.
        unique_id=is_answer,
        spender=Spender.ANSWER if is_answer else Spender.REPORT,
    )
