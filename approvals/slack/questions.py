"""The wait of SLACK_APPROVAL: finding the people, posting the question, and reminding them."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import F

from approvals.history_kinds import ApprovalHistory
from approvals.kinds import VotingWait, rules_of, voting_kind
from approvals.models import SlackPost, SlackQuestion, Vote
from approvals.nodes.base import parse_person
from approvals.nodes.slack_approval import SLACK_APPROVAL
from approvals.nodes.wait_data import SlackApprovalData
from approvals.slack.blocks import MAX_MENTIONS, mentions, message_for
from approvals.slack.clicks import pending_clicks, unchecked_clicks
from approvals.slack.client import SlackEffect, client_for
from approvals.slack.message_updates import (
    change_question,
    posts_of,
    question_of,
    record_post,
    refresh_messages,
)
from approvals.slack.notices import SideMessage
from approvals.slack.standing import confirm_recipient, note_cached
from approvals.slack.users import Directory
from waits.ending import Outcome, end_waits, if_answerable, is_answerable
from waits.kinds import register_wait_kind
from waits.look import look_of_wait
from waits.models import CommWaitPool, Recipient
from waits.recipients.directory import find_user, with_members_users
from waits.recipients.people_wait import NOTICE_RETRY, Occasion, find_shortfalls
from waits.recipients.person import People, Person
from waits.recipients.time_to_answer import came_too_late
from waits.stored_data import read_data, save_data
from workflows.definition.outcomes import Call, Ending, Failed, RetryPolicy
from workflows.definition.values import Json, format_time
from workflows.engine import JobTransaction
from workflows.engine.effects import EffectError, FailureKind, register_effect
from workflows.errors import ConflictError, InvalidError
from workflows.models import Effect
from workflows.translation import gettext

LOOK_UP, POST, FOLLOW_UP = "slack_look_up", "slack_post", "slack_chase"
TELL_REPLACED, LOOK_UP_DELEGATE = "slack_tell_replaced", "slack_look_up_delegate"

# Slack limits how often users are looked up. A refusal then repeats only this many.
_LOOK_UPS_PER_EFFECT = 20

_FOLLOW_UP_OCCASIONS = (
    Occasion.REMINDER,
    Occasion.ESCALATION,
    Occasion.REASSIGNMENT,
    Occasion.TURN,
)


class SlackWait(VotingWait):
    def opened(self, tx: JobTransaction, wait: CommWaitPool) -> None:
        tx.add(SlackQuestion(wait=wait, connection=_data(wait)["connection"]))
        _queue(tx, wait, LOOK_UP)

    def ask(
        self,
        tx: JobTransaction,
        wait: CommWaitPool,
        recipients: Sequence[Recipient],
        occasion: Occasion,
    ) -> None:
        if occasion is Occasion.DELEGATION:
            for delegate in recipients:
                _queue(tx, wait, LOOK_UP_DELEGATE, recipient=str(delegate.id))
            return
        if occasion not in _FOLLOW_UP_OCCASIONS:
            again = occasion is Occasion.RESEND
            # With no post yet, the first is still on its way.
            if not again or SlackPost.objects.filter(question_id=wait.id).exists():
                _queue(tx, wait, POST, again=again)
            return
        accounts = [recipient.account for recipient in recipients if recipient.account]
        # With no recipients at all, it reminds the whole channel.
        for start in range(0, len(accounts) if recipients else 1, MAX_MENTIONS):
            some = accounts[start : start + MAX_MENTIONS]
            _queue(tx, wait, FOLLOW_UP, occasion=occasion.value, accounts=some)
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
            directory = Directory(client_for(wait, _data(wait)["connection"]), use_cache=False)
            person = directory.find_approver(person).person
        except EffectError as error:
            raise ConflictError("slack_error", error.message) from None
        return with_members_users(wait.workspace_id, [person])[0]

    def confirm(self, recipient: Recipient) -> None:
        confirm_recipient(recipient, _data(recipient.wait)["connection"])

    def tell_replaced(
        self, tx: JobTransaction, wait: CommWaitPool, recipient: Recipient, actor: str
    ) -> bool:
        """Mentions them in the question's thread if EzFlow may not mail them."""
        if not super().tell_replaced(tx, wait, recipient, actor) and recipient.account:
            request = _request(wait, account=recipient.account)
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


def _data(wait: CommWaitPool) -> SlackApprovalData:
    return read_data(wait, SlackApprovalData)


def _request(wait: CommWaitPool, **fields: Json) -> dict[str, Json]:
    return {"connection": _data(wait)["connection"], "wait": str(wait.id), **fields}


def _queue(tx: JobTransaction, wait: CommWaitPool, kind: str, **request: Json) -> None:
    retry = RetryPolicy(**_data(wait)["retry"])
    tx.enqueue_effect(wait.job, wait, Call(kind, _request(wait, **request), retry))


def _is_answerable(effect: Effect) -> bool:
    return is_answerable(UUID(effect.request["wait"]))


class _QuestionEffect(SlackEffect):
    def failed(self, tx: JobTransaction, effect: Effect, error: Failed) -> None:
        """Fail the step if nothing was posted, so that the error can't pass for silence."""
        if question_of(effect.request["wait"]).posts.exists():
            tx.add_history(effect.job, ApprovalHistory.SLACK_POST_FAILED, effect, **vars(error))
            return
        if error.code != "slack_user_not_found":
            error = Failed("delivery_failed", f"Nobody could be asked. {error.message}")
        for wait in if_answerable(tx, effect.request["wait"]):
            end_waits(tx, [(wait, error)], Outcome.FAILED)


class LookUp(_QuestionEffect):
    def perform(self, effect: Effect) -> Json:
        question = question_of(effect.request["wait"])
        directory = Directory(client_for(effect.job, question.connection), use_cache=True)
        rules, start = rules_of(question.wait), len(_data(question.wait).get("lookedUp", ()))
        barred, people, cached = People(rules.barred), [], {}
        for person in rules.everyone[start : start + _LOOK_UPS_PER_EFFECT]:
            find = directory.find_excluded if person in barred else directory.find_approver
            # The author didn't name these, and so can't mend a name that Slack doesn't know.
            found = find(person, may_be_absent=bool(person.groups) or person in rules.requesters)
            people.append(found.person.as_json())
            if found.is_cached:
                cached[found.person.account] = person.address
        return {"home": directory.home(), "people": people, "cached": cached}

    def succeeded(self, tx: JobTransaction, effect: Effect, result: Json) -> None:
        for wait in if_answerable(tx, effect.request["wait"]):
            note_cached(wait, result["cached"])
            data, everyone = _data(wait), rules_of(wait).everyone
            found = [*data.get("lookedUp", ()), *result["people"]]
            is_complete = len(found) == len(everyone)
            save_data(wait, {**data, "lookedUp": [] if is_complete else found})
            if not is_complete:
                _queue(tx, wait, LOOK_UP)
                return
            change_question(wait, **result["home"])
            people = with_members_users(wait.workspace_id, map(Person.from_json, found))
            voting_kind(wait).begin_with(tx, wait, dict(zip(everyone, people, strict=True)))


class LookUpDelegate(SideMessage):
    """Finds a delegate's account, and mentions them unless it is excluded or has a seat."""

    def perform(self, effect: Effect) -> Json:
        delegate = Recipient.objects.get(id=effect.request["recipient"])
        directory = Directory(client_for(effect.job, effect.request["connection"]), use_cache=True)
        person, is_cached = directory.find_approver(delegate.person)
        cached = {person.account: delegate.address} if is_cached else {}
        return {"account": person.account, "cached": cached}

    def succeeded(self, tx: JobTransaction, effect: Effect, result: Json) -> None:
        for wait in if_answerable(tx, effect.request["wait"]):
            note_cached(wait, result["cached"])
            account = result["account"]
            delegate = wait.recipients.filter(id=effect.request["recipient"], may_answer=True)
            delegate.update(account=account)
            voting_kind(wait).seats_changed(tx, wait)
            tx.flush()
            if delegate.exists():
                _queue(tx, wait, FOLLOW_UP, occasion=Occasion.DELEGATION.value, accounts=[account])
                refresh_messages(tx, wait)


class Post(_QuestionEffect):
    def perform(self, effect: Effect) -> Json:
        question = question_of(effect.request["wait"])
        # A click may have shown that an attempt which was cut off did get through.
        needless = posts_of(question.wait_id) and not effect.request["again"]
        if needless or not _is_answerable(effect):
            return None
        slack = client_for(effect.job, question.connection)
        channel, ts = slack.post(channel=_data(question.wait)["channel"], **message_for(question))
        return {"channel": channel, "ts": ts, "shows": question.revision}

    def succeeded(self, tx: JobTransaction, effect: Effect, result: Json) -> None:
        """Record the message, even if the wait has ended meanwhile, so that it can be closed."""
        if result:
            detail = {"channel": result["channel"], "ts": result["ts"]}
            tx.add_history(effect.job, ApprovalHistory.SLACK_POSTED, effect, **detail)
            record_post(tx, question_of(effect.request["wait"]).wait, **result)


def _follow_up_text(occasion: Occasion, who: str) -> str:
    if occasion == Occasion.ESCALATION:
        return gettext("Escalated: this is now also waiting for a decision from %(who)s.", who=who)
    if occasion == Occasion.REASSIGNMENT:
        return gettext("Reassigned: this is now waiting for a decision from %(who)s.", who=who)
    if occasion == Occasion.TURN:
        return gettext("%(who)s: it is your turn to decide.", who=who)
    if occasion == Occasion.DELEGATION:
        return gettext("%(who)s: you are asked to decide this as a delegate.", who=who)
    if who:
        return gettext("Reminder: this is still waiting for a decision from %(who)s.", who=who)
    return gettext("Reminder: this is still waiting for a decision.")


class FollowUp(SideMessage):
    """Replies in the question's thread, since an edit notifies nobody."""

    def perform(self, effect: Effect) -> Json:
        request, question = effect.request, question_of(effect.request["wait"])
        unanswered = question.wait.recipients.filter(
            may_answer=True, account__in=request["accounts"]
        )
        who = mentions(unanswered.order_by("account"))
        if (request["accounts"] and not who) or not _is_answerable(effect):
            return None
        if not (post := question.posts.order_by("ts").last()):
            raise EffectError(FailureKind.UNSENT, "not_posted", "The question is not posted yet.")
        text = look_of_wait(question.wait).translate(_follow_up_text(request["occasion"], who))
        slack = client_for(effect.job, question.connection)
        return slack.post(
            channel=post.channel, thread_ts=post.ts, text=text, reply_broadcast=not who
        )

    def succeeded(self, tx: JobTransaction, effect: Effect, result: Json) -> None:
        if result:
            request = effect.request
            mentioned = Recipient.objects.filter(
                wait=request["wait"], account__in=request["accounts"]
            )
            mentioned.filter(reached_at=None).update(reached_at=tx.now)


class TellReplaced(SideMessage):
    """Tells someone in the question's thread that they were replaced, even if it has ended."""

    def perform(self, effect: Effect) -> Json:
        question = question_of(effect.request["wait"])
        if not (post := question.posts.order_by("ts").last()):
            return None
        who = f"<@{effect.request['account']}>"
        notice = gettext("%(who)s: this was reassigned, and you can no longer answer.", who=who)
        text = look_of_wait(question.wait).translate(notice)
        slack = client_for(effect.job, question.connection)
        return slack.post(channel=post.channel, thread_ts=post.ts, text=text)


register_wait_kind(SLACK_APPROVAL, SlackWait())
register_effect(LOOK_UP, LookUp())
register_effect(LOOK_UP_DELEGATE, LookUpDelegate())
register_effect(POST, Post())
register_effect(FOLLOW_UP, FollowUp())
register_effect(TELL_REPLACED, TellReplaced())
