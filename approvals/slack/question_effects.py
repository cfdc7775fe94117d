"""SLACK_APPROVAL's calls to Slack: finding the people, posting the question, and reminding them."""

from uuid import UUID

from approvals.history_kinds import ApprovalHistory
from approvals.kinds import rules_of, voting_kind
from approvals.nodes.wait_data import SlackApprovalData
from approvals.slack.blocks import mentions, message_for
from approvals.slack.client import SlackEffect, client_for
from approvals.slack.message_updates import (
    change_question,
    posts_of,
    question_of,
    record_post,
    refresh_messages,
)
from approvals.slack.notices import SideMessage
from approvals.slack.standing import note_cached
from approvals.slack.users import Directory
from waits.ending import Outcome, end_waits, if_answerable, is_answerable
from waits.look import look_of_wait
from waits.models import CommWaitPool, Recipient
from waits.recipients.directory import with_members_users
from waits.recipients.people_wait import Occasion
from waits.recipients.person import People, Person
from waits.stored_data import read_data, save_data
from workflows.definition.outcomes import Call, Failed, RetryPolicy
from workflows.definition.values import Json
from workflows.engine import JobTransaction
from workflows.engine.effects import EffectError, FailureKind, register_effect
from workflows.models import Effect
from workflows.translation import gettext

LOOK_UP, POST, FOLLOW_UP = "slack_look_up", "slack_post", "slack_chase"
TELL_REPLACED, LOOK_UP_DELEGATE = "slack_tell_replaced", "slack_look_up_delegate"

# Slack limits how often users are looked up. A refusal then repeats only this many.
_LOOK_UPS_PER_EFFECT = 20


def approval_data(wait: CommWaitPool) -> SlackApprovalData:
    return read_data(wait, SlackApprovalData)


def effect_request(wait: CommWaitPool, **fields: Json) -> dict[str, Json]:
    return {"connection": approval_data(wait)["connection"], "wait": str(wait.id), **fields}


def queue_effect(tx: JobTransaction, wait: CommWaitPool, kind: str, **request: Json) -> None:
    retry = RetryPolicy(**approval_data(wait)["retry"])
    tx.enqueue_effect(wait.job, wait, Call(kind, effect_request(wait, **request), retry))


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
        rules, start = (
            rules_of(question.wait),
            len(approval_data(question.wait).get("lookedUp", ())),
        )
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
            data, everyone = approval_data(wait), rules_of(wait).everyone
            found = [*data.get("lookedUp", ()), *result["people"]]
            is_complete = len(found) == len(everyone)
            save_data(wait, {**data, "lookedUp": [] if is_complete else found})
            if not is_complete:
                queue_effect(tx, wait, LOOK_UP)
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
                queue_effect(
                    tx, wait, FOLLOW_UP, occasion=Occasion.DELEGATION.value, accounts=[account]
                )
                refresh_messages(tx, wait)


class Post(_QuestionEffect):
    def perform(self, effect: Effect) -> Json:
        question = question_of(effect.request["wait"])
        # A click may have shown that an attempt which was cut off did get through.
        needless = posts_of(question.wait_id) and not effect.request["again"]
        if needless or not _is_answerable(effect):
            return None
        slack = client_for(effect.job, question.connection)
        channel, ts = slack.post(
            channel=approval_data(question.wait)["channel"], **message_for(question)
        )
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


register_effect(LOOK_UP, LookUp())
register_effect(LOOK_UP_DELEGATE, LookUpDelegate())
register_effect(POST, Post())
register_effect(FOLLOW_UP, FollowUp())
register_effect(TELL_REPLACED, TellReplaced())
