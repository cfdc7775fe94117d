"""Waits that ask people by mail: sending each their links, and keeping track of delivery."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import cast
from uuid import UUID

from django.db.models import Q

from waits.channels.email.compose import Mail
from waits.channels.email.transport import OwnMailEffect, send_own_mail
from waits.ending import Outcome, end_waits, if_answerable
from waits.kinds import wait_kind
from waits.links.delivery import UNSENT, Delivery, record_delivery
from waits.links.kinds import mint_links
from waits.links.recipient_link import awaited, question_for
from waits.models import CommWaitPool, Recipient
from waits.nodes.wait_data import LinkData
from waits.recipients.directory import find_user, with_members_users
from waits.recipients.people_wait import (
    MAX_NAMED,
    Occasion,
    PeopleWait,
    find_shortfalls,
    require_not_revoked,
)
from waits.recipients.person import Person
from waits.recipients.time_to_answer import came_too_late
from waits.stored_data import read_data
from workflows.db.statements import Param, Statement
from workflows.definition.addresses import parse_address
from workflows.definition.outcomes import Call, Failed, RetryPolicy
from workflows.definition.values import Json
from workflows.engine import JobTransaction
from workflows.engine.effects import register_effect
from workflows.errors import InvalidError
from workflows.ids import new_id
from workflows.models import Effect
from workflows.translation import gettext
from workflows.workspaces.recipients import why_not_mailable

LINK_MAIL = "link_mail"

_RECIPIENT = Statement(Recipient.objects.filter(id=Param("id")))
_OCCASION_TEXTS = {
    Occasion.REMINDER: gettext("This is a reminder: your answer is still awaited."),
    Occasion.RESEND: gettext("This was sent again: your answer is still awaited."),
    Occasion.ESCALATION: gettext("This was escalated to you, since it is still undecided."),
    Occasion.REASSIGNMENT: gettext("This was reassigned to you from someone else."),
    Occasion.TURN: gettext("It is your turn: the person before you has approved."),
}


@dataclass(frozen=True)
class Button:
    label: str
    action: str = ""


class LinkWait(PeopleWait):
    """The wait of a `LinkWaitNode`. Its links are of the link kind that has the same name."""

    asks_by_mail = True

    # Begins the subject.
    headline: str
    buttons: tuple[Button, ...]

    def buttons_for(self, wait: CommWaitPool) -> Sequence[Button]:
        return self.buttons

    def introduction(self, workspace: str) -> str:
        """Return the mail's first sentence, which says who asks for what."""
        raise NotImplementedError

    def ask(
        self,
        tx: JobTransaction,
        wait: CommWaitPool,
        recipients: Sequence[Recipient],
        occasion: Occasion,
    ) -> None:
        retry = RetryPolicy(**read_data(wait, LinkData)["retry"])
        # A host's user may have no address. They find the request in their inbox.
        for recipient in (each for each in recipients if each.address):
            request = {"recipient": str(recipient.id), "occasion": occasion.value}
            if occasion is Occasion.REMINDER:
                # Their first mail is still on its way, and keeps its own count of attempts.
                if recipient.delivery in UNSENT:
                    continue
                request["unlessSentSince"] = tx.now.isoformat()
            elif recipient.delivery == Delivery.FAILED:
                recipient.delivery = Delivery.RETRYING
            recipient.latest_mail = new_id()
            if not recipient._state.adding:
                recipient.save(update_fields=["delivery", "latest_mail"])
            mail = Call(LINK_MAIL, request, retry)
            tx.enqueue_effect(wait.job, wait, mail, key=recipient.latest_mail)

    def identify(self, wait: CommWaitPool, text: str) -> Person:
        if key := Person.written(text).user:
            return find_user(wait.workspace_id, key)
        try:
            address = parse_address(text)
        except ValueError as error:
            raise InvalidError("invalid_address", str(error)) from None
        if error_message := why_not_mailable(wait.workspace_id, address):
            raise InvalidError("recipient_not_allowed", error_message)
        return with_members_users(wait.workspace_id, [Person(address)])[0]

    def notes(self, recipient: Recipient) -> list[str]:
        """Return the sentences that the mail adds beneath the question."""
        return []

    def answers_needed(self, wait: CommWaitPool) -> int:
        return 1

    def quorum(self, wait: CommWaitPool) -> int:
        """Returns how many people must have been reached before silence counts as a timeout."""
        return 1

    def obstacle(self, recipient: Recipient) -> str | None:
        """Says what keeps a recipient from answering, if anything does."""
        if not recipient.address:
            return asked_too_late(recipient)
        if recipient.delivery != Delivery.SENT:
            return f"The mail to {recipient} was not sent. {recipient.error or ''}".strip()
        if came_too_late(recipient.wait, recipient.reached_at, recipient.due_at):
            return f"The mail to {recipient} was sent too late to be answered."
        return None

    def find_undelivered(self, waits: Sequence[CommWaitPool]) -> Mapping[UUID, str]:
        return find_shortfalls(waits, self.quorum, self.obstacle)

    def delivery_failure(self, wait: CommWaitPool) -> str:
        unreached = wait.recipients.filter(delivery=Delivery.FAILED, may_answer=True)
        causes = " ".join(
            f"{r.address}: {r.error}" for r in unreached.order_by("address")[:MAX_NAMED]
        )
        return f"Too few people could be reached for an answer. {causes}"

    def describe_recipient(self, recipient: Recipient) -> dict[str, Json]:
        needless = recipient.wait.already_executed or not recipient.may_answer
        dropped = needless and recipient.delivery in UNSENT
        return super().describe_recipient(recipient) | {
            "delivery": "dropped" if dropped else recipient.delivery,
            "attempts": recipient.attempts,
            "error": recipient.error,
        }


class LinkMail(OwnMailEffect):
    """Sends one mail to one recipient. It fails its step only when too few can be reached."""

    def perform(self, effect: Effect) -> bool:
        request = effect.request
        recipient = awaited(UUID(request["recipient"]))
        if not recipient or recipient.latest_mail != effect.id:
            return False
        since = request.get("unlessSentSince")
        if since and not recipient.asked_before(datetime.fromisoformat(since)):
            return False
        require_not_revoked(recipient, InvalidError, "recipient_not_allowed")
        send_own_mail(_compose(effect, recipient), effect.job.id)
        return True

    def succeeded(self, tx: JobTransaction, effect: Effect, result: Json) -> None:
        if result:
            _record(tx, effect, Delivery.SENT)

    def will_retry(self, tx: JobTransaction, effect: Effect, error: Failed) -> None:
        _record(tx, effect, Delivery.RETRYING, error)

    def failed(self, tx: JobTransaction, effect: Effect, error: Failed) -> None:
        recipient = _record(tx, effect, Delivery.FAILED, error)
        fail_if_unanswerable(tx, recipient.wait_id)


def asked_too_late(recipient: Recipient) -> str | None:
    """Says so if someone who gets no mail had the request in their inbox too late."""
    is_late = came_too_late(recipient.wait, recipient.asked_at, recipient.due_at)
    return f"{recipient} was asked too late to answer." if is_late else None


def _link_wait_kind(wait: CommWaitPool) -> LinkWait:
    return cast(LinkWait, wait_kind(wait.kind))


def _compose(effect: Effect, recipient: Recipient) -> Mail:
    kind, question = _link_wait_kind(recipient.wait), question_for(recipient)
    buttons = kind.buttons_for(recipient.wait)
    urls = mint_links(effect, recipient.wait.kind, recipient.id, [b.action for b in buttons])
    context = question | {
        "kind": kind,
        "introduction": kind.introduction(question["workspace"]),
        "links": list(zip(buttons, urls, strict=True)),
        "quote": _quote(question["message"]),
        "why": _OCCASION_TEXTS.get(effect.request["occasion"]),
        "notes": kind.notes(recipient),
        "needs_login": read_data(recipient.wait, LinkData).get("requireLogin"),
    }
    subject = gettext(
        "%(headline)s: %(workflow)s", headline=kind.headline, workflow=question["workflow"]
    )
    # Each attempt has its own links. A server that saw an earlier one and kept only its id
    # would drop this one as a duplicate, and a mail too many is better than none.
    return render_mail("question", context, subject, key=f"{effect.id}.{effect.attempt}")


def render_mail(template: str, context: dict[str, Json], subject: str, key: str) -> Mail:
    """Render a mail to the recipient in `context`, which has an `address` and a `look`."""
    look = context["look"]
    return Mail(
        to=context["address"],
        subject=look.translate(subject),
        text=look.render(f"ezflow/mail/{template}.txt", context),
        html=look.render(f"ezflow/mail/{template}.html", context),
        key=key,
        look=look,
        headers={"Auto-Submitted": "auto-generated", "X-Auto-Response-Suppress": "All"},
    )


def _quote(message: str) -> str:
    """Quote a message, wrapped so that no mail client makes a line without its mark."""
    wrapper = textwrap.TextWrapper(break_long_words=False, break_on_hyphens=False)
    lines = [piece for line in message.splitlines() for piece in wrapper.wrap(line) or [""]]
    return "\n".join(f"> {line}".rstrip() for line in lines)


def _record(
    tx: JobTransaction, effect: Effect, delivery: Delivery, error: Failed | None = None
) -> Recipient:
    recipient = _RECIPIENT.get(id=UUID(effect.request["recipient"]))
    record_delivery(tx, effect, recipient, delivery, error, attempt=effect.attempt)
    return recipient


def fail_if_unanswerable(tx: JobTransaction, wait_id: UUID) -> None:
    """Fail the step at once if too few can be reached.

    A stand-in's seat counts until the deadline, since whoever mistyped it can reassign it again.
    """
    reachable = ~Q(delivery=Delivery.FAILED) | Q(reason=Recipient.Reason.REASSIGNMENT)
    within_reach = Q(may_answer=True) & reachable | Q(answered_at__isnull=False)
    for wait in if_answerable(tx, wait_id):
        kind = _link_wait_kind(wait)
        seats = wait.recipients.filter(within_reach).values_list("delegator_id", "id")
        if len({delegator or id for delegator, id in seats}) < kind.answers_needed(wait):
            failure = Failed("delivery_failed", kind.delivery_failure(wait))
            end_waits(tx, [(wait, failure)], Outcome.FAILED)


register_effect(LINK_MAIL, LinkMail())
