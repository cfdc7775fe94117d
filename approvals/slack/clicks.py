"""A click on a question's button. It is stored and acknowledged with no worker.

A click says little about its user, so some are looked up first (`standing.needs_check`).
If Slack does not answer at once, the click is stored as pending and an effect looks them up. Clicks
count in the order in which they came, and the wait's timeout waits for those that are pending.
"""

from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from typing import Literal
from uuid import UUID

from pydantic import BaseModel

from approvals.answers import options_of
from approvals.history_kinds import ApprovalHistory
from approvals.models import Decision, SlackClick, SlackQuestion
from approvals.nodes.wait_data import ClickData
from approvals.slack import standing
from approvals.slack.client import SlackEffect, client_for
from approvals.slack.message_updates import question_of, record_post
from approvals.slack.notices import queue_notice
from approvals.slack.payloads import Click
from approvals.slack.users import SlackUser
from approvals.voting import cast_vote
from waits.ending import WaitEndedError, answer_and_advance, waits_by_id
from waits.models import CommWaitPool
from waits.recipients.people_wait import MayNotAnswerError
from waits.recipients.person import Person
from waits.stored_data import read_data, save_data
from workflows.db.statements import Param, Statement
from workflows.definition.outcomes import Call, Failed, RetryPolicy
from workflows.definition.values import Json, to_json
from workflows.engine import JobTransaction, lock_jobs
from workflows.engine.effects import EffectError, register_effect
from workflows.ids import derived_id, new_id
from workflows.models import Effect
from workflows.models.pauses import why_paused
from workflows.workspaces.budget import Spender, spend
from workflows.workspaces.models import Connection

CHECK_USER = "slack_check_user"

# With a pause that doubles from 2 seconds, they span 4 minutes. No longer: the timeout waits.
_CHECK_RETRY = RetryPolicy(attempts=8, patient=False)
# Slack gives a click 3 seconds to be acknowledged.
_QUICK_CHECK_SECONDS = 1.5

_ClickKey = Literal["pendingClicks", "uncheckedClicks"]

_QUESTION = Statement(
    SlackQuestion.objects.select_related("wait__workflow").filter(
        wait_id=Param("wait"),
        connection=Param("name"),
        wait__workspace_id=Param("workspace"),
        wait__mode=Param("mode"),
    )
)
_CLICK = Statement(SlackClick.objects.filter(id=Param("id")))


def receive_click(connection: Connection, click: Click) -> None:
    ours = {"workspace": connection.workspace_id, "mode": connection.mode, "name": connection.name}
    if not (question := _QUESTION.first(wait=click.wait_id, **ours)):
        return
    if click.decision not in (*Decision.values, *options_of(question.wait)):
        return
    user = _try_quick_check(question, click)

    def take(tx: JobTransaction, wait: CommWaitPool) -> None:
        if _is_new(tx, question, click):
            spend(connection.workspace, connection.mode, Spender.ANSWER, job_ids=[wait.job_id])
            _accept(tx, wait, question, click, user)

    try:
        answer_and_advance(question.wait, take)
    except WaitEndedError as error:
        with lock_jobs([question.wait.job_id]) as tx:
            if tx.jobs and _is_new(tx, question, click):
                _refuse(tx, question, click, error.code)


def _is_new(tx: JobTransaction, question: SlackQuestion, click: Click) -> bool:
    """Record a click, and say whether it is new. A refused one must not count when it is resent."""
    id = derived_id(click.wait_id, to_json([click.team, click.user, click.decision, click.at]))
    if is_new := _CLICK.first(id=id) is None:
        tx.add(SlackClick(id=id, question=question))
    return is_new


class PendingClick(BaseModel):
    """A click that came in time, and has yet to be counted."""

    click: Click
    received_at: datetime
    # The id of the effect that is looking its user up, for as long as it does.
    awaits: UUID | None = None
    refusal: str | None = None


def pending_clicks(wait: CommWaitPool) -> list[PendingClick]:
    stored = read_data(wait, ClickData).get("pendingClicks", ())
    return [PendingClick.model_validate(each, by_alias=False, by_name=True) for each in stored]


def unchecked_clicks(wait: CommWaitPool) -> dict[str, str]:
    """Returns the users whose last click was refused because the look-up failed, with its error."""
    return dict(read_data(wait, ClickData).get("uncheckedClicks", {}))


def _try_quick_check(question: SlackQuestion, click: Click) -> SlackUser | None:
    """Looks the user up, outside the lock. Returns None if that is needless, paused or fails."""
    wait = question.wait
    is_needed = not wait.already_executed and standing.needs_check(wait, question, click)
    if is_needed and not why_paused(wait.workflow):
        with suppress(EffectError):
            slack = client_for(wait, question.connection, _QUICK_CHECK_SECONDS)
            return standing.look_up(slack, wait, click.user)
    return None


def _judge(
    wait: CommWaitPool, question: SlackQuestion, click: Click, user: SlackUser
) -> str | None:
    """Notes whether the user could be checked, and returns why their click is refused, if it is."""
    refusal, unchecked = standing.why_refused(wait, question, click, user), unchecked_clicks(wait)
    unchecked.pop(click.user, None)
    if refusal == "not_checked":
        unchecked[click.user] = "Slack shows no address to compare with those who are excluded."
    _store(wait, "uncheckedClicks", unchecked)
    return refusal


def _accept(
    tx: JobTransaction,
    wait: CommWaitPool,
    question: SlackQuestion,
    click: Click,
    user: SlackUser | None,
) -> None:
    if standing.is_plainly_an_outsider(question, click):
        _refuse(tx, question, click, "other_team")
        return
    new = PendingClick(click=click, received_at=tx.now)
    if user:
        new.refusal = _judge(wait, question, click, user)
    elif standing.needs_check(wait, question, click):
        new.awaits = new_id()
        request = {"connection": question.connection, "wait": str(wait.id), "user": click.user}
        check = Call(CHECK_USER, request, _CHECK_RETRY)
        # It outlives the wait, so that the user is told if their click came too late to count.
        tx.enqueue_effect(wait.job, wait, check, key=new.awaits, outlives_step=True)
        record_post(tx, wait, click.channel, click.ts)
    _count_ready_clicks(tx, wait, question, [*pending_clicks(wait), new])


def _count_ready_clicks(
    tx: JobTransaction, wait: CommWaitPool, question: SlackQuestion, pending: list[PendingClick]
) -> None:
    """Counts the clicks up to the first whose user is still being looked up. Stores the rest."""
    ready = list(takewhile(lambda each: each.awaits is None, pending))
    _store(wait, "pendingClicks", [each.model_dump(mode="json") for each in pending[len(ready) :]])
    for each in ready:
        has_ended = wait.already_executed or not wait.job.is_live
        if refusal := "wait_ended" if has_ended else each.refusal:
            _refuse(tx, question, each.click, refusal)
        else:
            _vote(tx, wait, question, each.click, each.received_at)


def _store(wait: CommWaitPool, key: _ClickKey, value: Json) -> None:
    data = read_data(wait, ClickData)
    if value or data.get(key):
        save_data(wait, {**data, key: value})


def _vote(
    tx: JobTransaction, wait: CommWaitPool, question: SlackQuestion, click: Click, at: datetime
) -> None:
    person = Person(account=click.user, name=click.name)
    record_post(tx, wait, click.channel, click.ts)
    try:
        cast_vote(tx, wait, person, click.decision, "slack", cast_at=at)
    except MayNotAnswerError as error:
        _refuse(tx, question, click, error.code)


def _refuse(tx: JobTransaction, question: SlackQuestion, click: Click, reason: str) -> None:
    wait, job = question.wait, tx.jobs[question.wait.job_id]
    detail = {"decision": click.decision, "route": "slack", "reason": reason}
    tx.add_history(job, ApprovalHistory.VOTE_REFUSED, wait, actor=click.user, **detail)
    queue_notice(tx, question, click, reason)
    if standing.is_in_our_team(question, click):
        record_post(tx, wait, click.channel, click.ts)


class CheckUser(SlackEffect):
    """Looks up the user of a pending click, and then counts or refuses the click."""

    def perform(self, effect: Effect) -> Json:
        question = question_of(effect.request["wait"])
        slack = client_for(effect.job, question.connection)
        return standing.look_up(slack, question.wait, effect.request["user"])._asdict()

    def succeeded(self, tx: JobTransaction, effect: Effect, result: Json) -> None:
        self._conclude(tx, effect, _wait_of(tx, effect), SlackUser(**result))

    def failed(self, tx: JobTransaction, effect: Effect, error: Failed) -> None:
        wait, user = _wait_of(tx, effect), effect.request["user"]
        detail = {"user": user, **vars(error)}
        tx.add_history(effect.job, ApprovalHistory.SLACK_CHECK_FAILED, effect, **detail)
        _store(wait, "uncheckedClicks", unchecked_clicks(wait) | {user: error.message})
        self._conclude(tx, effect, wait, None)

    def _conclude(
        self, tx: JobTransaction, effect: Effect, wait: CommWaitPool, user: SlackUser | None
    ) -> None:
        pending, question = pending_clicks(wait), question_of(str(wait.id))
        for each in pending:
            if each.awaits == effect.id:
                each.awaits = None
                each.refusal = _judge(wait, question, each.click, user) if user else "not_checked"
        _count_ready_clicks(tx, wait, question, pending)


def _wait_of(tx: JobTransaction, effect: Effect) -> CommWaitPool:
    wait_id = UUID(effect.request["wait"])
    return waits_by_id(tx, [wait_id])[wait_id]


register_effect(CHECK_USER, CheckUser())
