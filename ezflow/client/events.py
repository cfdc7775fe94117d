"""Sends events."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ezflow.client.arguments import ACTOR, Key, as_text, file_saver, find_workspace

if TYPE_CHECKING:
    from workflows.definition.steps import Mode


def emit(
    event: str | None = None,
    *,
    correlation_id: Key | None = None,
    internal_correlation_id: Key | None = None,
    communication_type: str | None = None,
    session: Key | None = None,
    workflow: str | None = None,
    node: str | None = None,
    action: str | None = None,
    payload: object = None,
    id: Key | None = None,
    workspace: str = "default",
    mode: Mode = "live",
) -> bool:
    """Send an event, which counts once the current transaction commits.

    Returns False if the event is a repeat, and True otherwise.

    Args:
        event: The event's name. With no other address, it reaches only the workflows that have a
            trigger for that name.
        correlation_id: What the event is about. It reaches every wait for this name and id.
        internal_correlation_id: The id of the one wait that the event is for.
        communication_type: The event's channel, such as `"sms"`, for a wait that names one.
        session: Send the event to the timers and decisions of this session's unfinished Job.
        workflow: The session's workflow, if several workflows use the session.
        node: The one timer or decision that the event is for.
        action: For a timer or a decision, the label of the edge to take.
        payload: The event's data, of up to 64 KB.
        id: A later event with the same id, name and address is a repeat, and is dropped.
    """
    from waits.events.inbox import NewEvent, receive
    from workflows.budget_refusals import recording_refusals
    from workflows.engine.effects import as_data

    new = NewEvent(
        event=event,
        correlation_id=as_text(correlation_id),
        internal_correlation_id=as_text(internal_correlation_id),
        communication_type=communication_type,
        session=as_text(session),
        workflow=workflow,
        node=node,
        action=action,
        payload=as_data(payload, "The payload", file_saver(workspace, mode, id)),
        id=as_text(id),
    )
    with recording_refusals():
        return bool(receive(find_workspace(workspace, mode), mode, [new], actor=ACTOR).accepted)
