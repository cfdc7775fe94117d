"""Messages whose send failed, and of which an operator has said that they went out."""

from waits.models import Message
from waits.nodes.messages import message_id
from workflows.definition.error_messages import quoted
from workflows.definition.values import Json
from workflows.errors import ConflictError, InvalidError
from workflows.models import Step


def resolve_message(step: Step, output: Json) -> Json:
    """Marks a step's message as unconfirmed, and returns the only output that the step can have.

    With another message's id, a later wait would take that one's answer for this person's.
    """
    id = message_id(step.id)
    if output not in (None, {}, {"correlationId": id}):
        cause = f"The output of {quoted(step.node_id)} is its message's id, which EzFlow knows."
        raise InvalidError("invalid_output", f"{cause} Give no output.")
    if not Message.objects.filter(id=id).update(unconfirmed=True):
        cause = f"The message of {quoted(step.node_id)} was never handed to its provider."
        raise ConflictError("not_resolvable", f"{cause} Mend the cause, and retry.")
    return {"correlationId": id}
