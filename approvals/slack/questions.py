"""The wait of SLACK_APPROVAL. It queues the calls to Slack, which `question_effects` makes."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import F

from approvals.kinds import VotingWait
from approvals.models import SlackPost, SlackQuestion, Vote
from approvals.nodes.base import parse_person
from approvals.nodes.slack_approval import SLACK_APPROVAL
from approvals.slack.blocks import MAX_MENTIONS
from approvals.slack.clicks import pending_clicks, unchecked_clicks
from approvals.slack.client import client_for
from approvals.slack.message_updates import (
    refresh_messages,
)
from approvals.slack.question_effects import (
    FOLLOW_UP,
    LOOK_UP,
    LOOK_UP_DELEGATE,
    POST,
    TELL_REPLACED,
    approval_data,
    effect_request,
    queue_effect,
)
from approvals.slack.standing import confirm_recipient
from approvals.slack.users import Directory
from waits.kinds import register_wait_kind
from waits.models import CommWaitPool, Recipient
from waits.recipients.directory import find_user, with_members_users
from waits.recipients.people_wait import NOTICE_RETRY, Occasion, find_shortfalls
from waits.recipients.person import Person
from waits.recipients.time_to_answer import came_too_late
from workflows.definition.outcomes import Call, Ending
from workflows.definition.values import Json, format_time
from workflows.engine import JobTransaction
from workflows.engine.effects import EffectError
from workflows.errors import ConflictError, InvalidError

_FOLLOW_UP_OCCASIONS = (
    Occasion.REMINDER,
    Occasion.ESCALATION,
    Occasion.REASSIGNMENT,
    Occasion.TURN,
)


class SlackWait(VotingWait):
    def opened(self, tx: JobTransaction, wait: CommWaitPool) -> None:
        tx.add(SlackQuestion(wait=wait, connection=approval_data(wait)["connection"]))
        queue_effect(tx, wait, LOOK_UP)

    def ask(
        self,
        tx: JobTransaction,
        wait: CommWaitPool,
        recipients: Sequence[Recipient],
        occasion: Occasion,
    ) -> None:
        if occasion is Occasion.DELEGATION:
            for delegate in recipients:
                queue_effect(tx, wait, LOOK_UP_DELEGATE, recipient=str(delegate.id))
            return
        if occasion not in _FOLLOW_UP_OCCASIONS:
            again = occasion is Occasion.RESEND
            # With no post yet, the first is still on its way.
            if not again or SlackPost.objects.filter(question_id=wait.id).exists():
                queue_effect(tx, wait, POST, again=again)
            return
        accounts = [recipient.account for recipient in recipients if recipient.account]
        # With no recipients at all, it reminds the whole channel.
        for start in range(0, len(accounts) if recipients else 1, MAX_MENTIONS):
            some = accounts[start : start + MAX_MENTIONS]
            queue_effect(tx, wait, FOLLOW_UP, occasion=occasion.value, accounts=some)
        if occasion is not Occasion.REMINDER:
            refresh_messages(tx, wait)

    def identify(self, wait: CommWaitPool, text: str) -> Person:
        try:
            key = Person.written(text).user
            person = (
                find_user(wait.workspace_id, key) if key else Person.written(parse_person(text))
            )
        except ValueError as error:
            raise InvalidError("invalid_address", str(error)) from None
        try:
            directory = Directory(
                client_for(wait, approval_data(wait)["connection"]), use_cache=False
            )
            person = directory.find_approver(person).person
        except EffectError as error:
            raise ConflictError("slack_error", error.message) from None
        return with_members_users(wait.workspace_id, [person])[0]

    def confirm(self, recipient: Recipient) -> None:
        confirm_recipient(recipient, approval_data(recipient.wait)["connection"])

    def tell_replaced(
        self, tx: JobTransaction, wait: CommWaitPool, recipient: Recipient, actor: str
    ) -> bool:
        """Mentions them in the question's thread if EzFlow may not mail them."""
        if not super().tell_replaced(tx, wait, recipient, actor) and recipient.account:
            request = effect_request(wait, account=recipient.account)
            notice = Call(TELL_REPLACED, request, NOTICE_RETRY)
            tx.enqueue_effect(wait.job, wait, notice, outlives_step=True)
        return True

    def has_pending_answers(self, wait: CommWaitPool) -> bool:
        return bool(pending_clicks(wait))

    def find_undelivered(self, waits: Sequence[CommWaitPool]) -> Mapping[UUID, str]:
        posts = SlackPost.objects.filter(question_id__in=[wait.id for wait in waits])
        newest_first = posts.order_by(F("posted_at").desc(nulls_last=True))
        # Each wait keeps its earliest post.
        posted = dict(newest_first.values_list("question_id", "posted_at"))
        by_name = [wait for wait in waits if not self.is_open_to_all(wait)]
        causes = find_shortfalls(
            by_name, self.quorum, lambda r: _why_not_told(r, posted.get(r.wait_id))
        )
        for wait in waits:
            if wait.id not in posted:
                causes[wait.id] = "The question was not posted in Slack."
            elif came_too_late(wait, posted[wait.id]):
                causes[wait.id] = "The question was posted in Slack too late to be answered."
            elif unchecked := unchecked_clicks(wait):
                causes[wait.id] = " ".join(
                    f"The answer of {user} could not be checked. {error}"
                    for user, error in unchecked.items()
                )
        return causes

    def output(self, vote: Vote) -> dict[str, Json]:
        return {
            "approved": vote.approves,
            "approvedBy": vote.account,
            "approvedByName": vote.name or vote.person,
            "approvedAt": format_time(vote.decided_at),
            "status": "approved" if vote.approves else "rejected",
            "timedOut": False,
        }

    def voted(self, tx: JobTransaction, wait: CommWaitPool) -> None:
        refresh_messages(tx, wait)

    def extended(self, tx: JobTransaction, wait: CommWaitPool) -> None:
        refresh_messages(tx, wait)

    def ended(self, tx: JobTransaction, wait: CommWaitPool, ending: Ending | str) -> None:
        refresh_messages(tx, wait, withdrawn_for=ending if isinstance(ending, str) else "")


def _why_not_told(recipient: Recipient, posted_at: datetime | None) -> str | None:
    """Say what kept the question from someone. If added after the post, they need a mention."""
    if not recipient.account:
        return f"Slack has no user {recipient}."
    if not recipient.due_at or (posted_at and recipient.asked_at <= posted_at):
        return None
    if not recipient.reached_at:
        return f"{recipient} was not told in Slack."
    if came_too_late(recipient.wait, recipient.reached_at, recipient.due_at):
        return f"{recipient} was told in Slack too late to answer."
    return None


register_wait_kind(SLACK_APPROVAL, SlackWait())
