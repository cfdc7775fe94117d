"""Messages that Meta accepted, and then reported by webhook as throttled. They are sent again.

Their steps have completed by then, so each message keeps the request that sent it.
"""

import random
from datetime import timedelta

from waits.channels.whatsapp.addressees import forget
from waits.channels.whatsapp.updates import Status
from waits.events.messages import Outbox
from waits.models import Message
from workflows.definition.outcomes import Call
from workflows.engine import JobTransaction, lock_jobs
from workflows.engine.effects import Destination, report_throttling
from workflows.models.history_kinds import JobHistory

RESEND = "whatsapp_resend"
THROTTLED_CODES = (4, 80007, 130429)
# Too many messages to this one person.
PAIR_LIMIT_CODE = 131056

_MAX_PAUSE_SECONDS = 3600
# With pauses that double up to an hour, these take about a day.
_MAX_RESENDS = 37


def resend_throttled(outbox: Outbox, statuses: list[Status]) -> list[Status]:
    """Queue the throttled messages again, and return the statuses that are left to report."""
    throttled = [status for status in statuses if _is_throttled(status)]
    if not throttled:
        return statuses
    sent = outbox.by_any_id(name for each in throttled for name in (each.ours, each.id))
    found = [(m, s) for s in throttled if (m := sent.get(s.ours or "") or sent.get(s.id))]
    handled, slowed = set(), set()
    with lock_jobs({message.job_id for message, _ in found}) as tx:
        # Read again under the lock, since Meta may send one status twice at once.
        current = Message.objects.in_bulk({message.id for message, _ in found})
        changed: dict[str, Message] = {}
        for message, status in ((current[m.id], s) for m, s in found if m.id in current):
            earlier = message.throttled_ids or []
            if status.id in earlier:
                handled.add(status.id)
            elif message.sealed_request is not None and len(earlier) < _MAX_RESENDS:
                _queue_again(tx, message, status)
                handled.add(status.id)
                changed[message.id] = message
                if status.errors[0].code in THROTTLED_CODES:
                    slowed.add(Destination.connection(message, message.connection))
        Message.objects.bulk_update(changed.values(), ["throttled_ids", "unconfirmed"])
        forget(changed.values())
    for destination in slowed:
        report_throttling(destination)
    return [status for status in statuses if not (_is_throttled(status) and status.id in handled)]


def _is_throttled(status: Status) -> bool:
    code = status.errors[0].code if status.errors else None
    return status.status == "failed" and code in (*THROTTLED_CODES, PAIR_LIMIT_CODE)


def _queue_again(tx: JobTransaction, message: Message, status: Status) -> None:
    job = tx.jobs[message.job_id]
    message.throttled_ids = [*(message.throttled_ids or ()), status.id]
    message.unconfirmed = True
    count = len(message.throttled_ids)
    pause = timedelta(seconds=min(2**count, _MAX_PAUSE_SECONDS) * random.uniform(0.8, 1))
    cause = f"WhatsApp held the message back, so it will be sent again. {status.errors[0]}"
    tx.add_history(
        job,
        JobHistory.ATTEMPT_FAILED,
        message,
        attempt=count,
        code="whatsapp_error",
        message=cause[:500],
    )
    call = Call(RESEND, message.request)
    tx.enqueue_effect(job, message, call, due_at=tx.now + pause, outlives_step=True)
