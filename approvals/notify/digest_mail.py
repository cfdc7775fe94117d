"""The digest itself: how many requests are waiting, and a link to the inbox. It has no run data."""

from django.db.models import Exists

from approvals.notify.digests import DIGEST_MAIL, DIGESTS, IS_PAUSED, SAFETY_CHECK, entries_of
from waits.channels.email.compose import Mail
from waits.channels.email.transport import OwnMailEffect, send_own_mail
from waits.ending import answerable
from waits.links.delivery import Delivery
from waits.links.link_mail import render_mail
from waits.links.recipient_link import question_for
from waits.models import DigestEntry, DigestResult, Recipient
from waits.recipients.people_wait import revoked_among
from workflows.base_url import page_url
from workflows.db import clock
from workflows.definition.outcomes import Failed
from workflows.definition.values import Json
from workflows.engine import JobTransaction
from workflows.engine.effects import preparing, register_effect
from workflows.errors import InvalidError
from workflows.models import Effect
from workflows.queue.wakeups import notify
from workflows.translation import ngettext


class DigestMail(OwnMailEffect):
    spans_workflows = True

    def perform(self, effect: Effect) -> bool:
        with preparing():
            _take_latecomers(effect)
            entries_of(effect).filter(IS_PAUSED).update(mail=None, due_at=clock.now())
            waiting = Recipient.objects.filter(
                id__in=entries_of(effect).values("recipient"),
                may_answer=True,
                wait__in=answerable(),
            )
            count = waiting.count()
            by_urgency = waiting.select_related("wait__job", "wait__workspace")
            most_urgent = list(by_urgency.order_by("wait__closes_at", "id")[:100])
            revoked = revoked_among(most_urgent)
        if not most_urgent:
            return False
        first = next((each for each in most_urgent if each not in revoked), None)
        if first is None:
            recipient, revocation = revoked.popitem()
            raise InvalidError("recipient_not_allowed", revocation.explain(recipient))
        send_own_mail(_compose(effect, first, count), effect.job.id)
        return True

    def succeeded(self, tx: JobTransaction, effect: Effect, result: Json) -> None:
        if result:
            _store_result(tx, effect, Delivery.SENT)
        else:
            _wake_entries(tx, effect)

    def will_retry(self, tx: JobTransaction, effect: Effect, error: Failed) -> None:
        _store_result(tx, effect, Delivery.RETRYING, error)

    def failed(self, tx: JobTransaction, effect: Effect, error: Failed) -> None:
        _store_result(tx, effect, Delivery.FAILED, error)


def _take_latecomers(effect: Effect) -> None:
    """Let the mail also cover the requests that came while it waited for its turn."""
    still_ours = Exists(Effect.objects.filter(id=effect.id, claim=effect.claim))
    latecomers = DigestEntry.objects.filter(still_ours, key=effect.request["key"], mail=None)
    latecomers.filter(~IS_PAUSED).update(mail=effect.id, due_at=clock.now() + SAFETY_CHECK)


def _compose(effect: Effect, most_urgent: Recipient, count: int) -> Mail:
    question = question_for(most_urgent)
    headline = ngettext(
        "%(count)s request needs your approval", "%(count)s requests need your approval", count
    )
    # Only these, so that not even a host's own template can show run data here.
    context = {key: question[key] for key in ("address", "deadline", "is_test", "look")}
    context |= {"headline": headline, "inbox": page_url("ezflow-inbox")}
    return render_mail("digest", context, headline, key=f"{effect.id}.{effect.attempt}")


def _store_result(
    tx: JobTransaction, effect: Effect, delivery: Delivery, error: Failed | None = None
) -> None:
    result = DigestResult(effect.id, effect.job_id, delivery=delivery, attempt=effect.attempt)
    result.error = vars(error) if error else None
    result.save()
    _wake_entries(tx, effect)


def _wake_entries(tx: JobTransaction, effect: Effect) -> None:
    entries_of(effect).update(due_at=tx.now)
    notify(DIGESTS, tx.now)


register_effect(DIGEST_MAIL, DigestMail())
