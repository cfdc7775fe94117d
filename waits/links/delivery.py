"""Keeping track of whether a recipient's mail has left."""

from waits.history_kinds import WaitHistory
from waits.models import CommWaitPool, Recipient
from workflows.db.bulk import update_rows
from workflows.definition.outcomes import Failed
from workflows.definition.values import Json
from workflows.engine import JobTransaction
from workflows.models import Effect

Delivery = Recipient.Delivery
UNSENT = (Delivery.PENDING, Delivery.RETRYING)

_COLUMNS = ("delivery", "reached_at", "sent_at", "attempts", "sealed_error")
_HISTORY_KINDS = {
    Delivery.SENT: WaitHistory.MAIL_SENT,
    Delivery.RETRYING: WaitHistory.MAIL_DEFERRED,
    Delivery.FAILED: WaitHistory.MAIL_FAILED,
}


def record_delivery(
    tx: JobTransaction,
    step: Effect | CommWaitPool,
    recipient: Recipient,
    delivery: Delivery,
    error: Failed | None,
    **detail: Json,
) -> None:
    """Store how an attempt to mail someone ended, on their row and in the Job's history."""
    # Someone who has one mail stays reached, whatever becomes of a later one.
    if recipient.delivery != Delivery.SENT:
        recipient.delivery = delivery
        recipient.reached_at = tx.now if delivery == Delivery.SENT else None
    if delivery == Delivery.SENT:
        recipient.sent_at = tx.now
    recipient.attempts += 1
    recipient.error = error and error.message
    # At once, since the same batch may hold the result of another mail to them.
    update_rows(Recipient, [{name: getattr(recipient, name) for name in ("id", *_COLUMNS)}])
    detail |= {"to": recipient.address, **(vars(error) if error else {})}
    tx.add_history(step.job, _HISTORY_KINDS[delivery], step, **detail)
