"""What a stored event says: the stages that it proves, and whether a person answered."""

from waits.models import Event
from waits.nodes.messages import COMMUNICATION_TYPES, FAILURES, PROGRESS, STAGES
from workflows.definition.values import Json

UNSUBSCRIBED = "unsubscribed"


def is_stage(event: Event) -> bool:
    """Say whether it is a message's stage. With no message type, `delivered` is a plain event."""
    return event.name in STAGES and event.communication_type in COMMUNICATION_TYPES


def proves(event: Event, name: str) -> bool:
    if event.name == name:
        return True
    if not is_stage(event):
        return False
    pressed = event.content["action"] is not None
    return name in PROGRESS.get(event.name, ()) or (pressed and name == "clicked")


def is_answer(event: Event) -> bool:
    """Say whether it is a reply to one of a Job's messages, or a press of its button."""
    if event.job_id is None or not event.correlation_id or not is_stage(event):
        return False
    return event.name == "replied" or event.content["action"] is not None


def reply_text(event: Event) -> str | None:
    text = _detail(event, "aboveSignature") or _detail(event, "text")
    return text if event.name == "replied" and isinstance(text, str) else None


def machine_reason(event: Event) -> Json:
    return _detail(event, "machineReason") if event.name in PROGRESS else None


def is_permanent_failure(event: Event) -> bool:
    return event.name in FAILURES and is_stage(event) and _detail(event, "permanent") is not False


def is_unsubscribe(event: Event) -> bool:
    return event.name == UNSUBSCRIBED and is_stage(event)


def rules_out_progress(event: Event) -> bool:
    """Say whether it shows that nobody will open or answer the message."""
    return is_permanent_failure(event) or is_unsubscribe(event)


def explain_no_progress(event: Event, recipient: str = "") -> str:
    """Say in a sentence why an event rules out progress."""
    message = f"The message to {recipient}" if recipient else "The message"
    outcome = "was not wanted" if is_unsubscribe(event) else "could not be delivered"
    return f"{message} {outcome}: {failure_reason(event)}"


def failure_reason(event: Event) -> Json:
    if is_unsubscribe(event):
        did = "reported it as spam" if _detail(event, "complaint") else "unsubscribed"
        return f"The recipient {did}."
    if event.name not in FAILURES or not is_stage(event):
        return None
    return _detail(event, "reason") or event.name


def _detail(event: Event, name: str) -> Json:
    payload = event.content["payload"]
    return payload.get(name) if is_stage(event) and isinstance(payload, dict) else None
