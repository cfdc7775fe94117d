"""Keeping a question's messages up to date, and closing them however its wait ends.

A message has one update at a time, which draws the wait as it stands then. If that has changed by
the time the update is over, another follows. So the last one drawn is always the outcome.
"""

from uuid import UUID

from django.db.models import F

from approvals.history_kinds import ApprovalHistory
from approvals.models import SlackPost, SlackQuestion
from approvals.slack.blocks import message_for
from approvals.slack.client import SlackEffect, client_for
from waits.models import CommWaitPool
from workflows.db.statements import Param, Statement
from workflows.definition.outcomes import Call, Failed, RetryPolicy
from workflows.definition.values import Json
from workflows.engine import JobTransaction
from workflows.engine.effects import register_effect
from workflows.models import Effect

UPDATE = "slack_update"

# With a pause that doubles from 2 seconds, they span 9 hours.
_UPDATE_RETRY = RetryPolicy(attempts=15)

_QUESTION = Statement(SlackQuestion.objects.filter(wait_id=Param("wait")))
_QUESTION_WITH_WAIT = Statement(_QUESTION.queryset.select_related("wait__workspace"))
_POSTS = Statement(SlackPost.objects.filter(question_id=Param("wait")).select_related("question"))
_POST = Statement(
    SlackPost.objects.filter(id=Param("id")).select_related("question__wait__workspace")
)


def question_of(wait_id: str) -> SlackQuestion:
    """Read a question with its wait, so that its revision is no newer than what is drawn."""
    return _QUESTION_WITH_WAIT.get(wait=UUID(wait_id))


def posts_of(wait_id: UUID) -> list[SlackPost]:
    return _POSTS.objects(wait=wait_id)


def change_question(wait: CommWaitPool, **values: object) -> None:
    _QUESTION.update(values, wait=wait.id)


def refresh_messages(tx: JobTransaction, wait: CommWaitPool, **values: str) -> None:
    change_question(wait, revision=F("revision") + 1, **values)
    _update_stale_posts(tx, wait, posts_of(wait.id))


def record_post(
    tx: JobTransaction, wait: CommWaitPool, channel: str, ts: str, shows: int = 0
) -> None:
    """Record a message that we learn of from the post's response or a click, whichever is first."""
    posts = posts_of(wait.id)
    if not any((post.channel, post.ts) == (channel, ts) for post in posts):
        question = posts[0].question if posts else _QUESTION.get(wait=wait.id)
        posts.append(
            SlackPost(question=question, channel=channel, ts=ts, shows=shows, posted_at=tx.now)
        )
        tx.add(posts[-1])
        tx.flush(keep_job_changes=True)
    _update_stale_posts(tx, wait, posts)


def _update_stale_posts(tx: JobTransaction, wait: CommWaitPool, posts: list[SlackPost]) -> None:
    for post in posts:
        if not post.updating and post.shows < post.question.revision:
            _queue_update(tx, wait, post)


def _save(tx: JobTransaction, post: SlackPost, *, updating: bool) -> None:
    tx.change(post, shows=post.shows, updating=updating)
    tx.flush(keep_job_changes=True)


def _queue_update(tx: JobTransaction, wait: CommWaitPool, post: SlackPost) -> None:
    _save(tx, post, updating=True)
    request = {
        "connection": post.question.connection,
        "post": str(post.id),
        "revision": post.question.revision,
    }
    update = Call(UPDATE, request, _UPDATE_RETRY)
    tx.enqueue_effect(tx.jobs[wait.job_id], wait, update, outlives_step=True)


class Update(SlackEffect):
    def perform(self, effect: Effect) -> int:
        post = _post_of(effect)
        slack = client_for(effect.job, post.question.connection)
        # Unlike a post, an update is by default parsed as if a person had typed it.
        slack.call(
            "chat.update",
            channel=post.channel,
            ts=post.ts,
            parse="none",
            **message_for(post.question),
        )
        return post.question.revision

    def succeeded(self, tx: JobTransaction, effect: Effect, result: Json) -> None:
        post = _post_of(effect)
        post.shows = result
        self._update_again_if_stale(tx, post, tried=result)

    def failed(self, tx: JobTransaction, effect: Effect, error: Failed) -> None:
        tx.add_history(effect.job, ApprovalHistory.SLACK_UPDATE_FAILED, effect, **vars(error))
        self._update_again_if_stale(tx, _post_of(effect), tried=effect.request["revision"])

    def _update_again_if_stale(self, tx: JobTransaction, post: SlackPost, tried: int) -> None:
        if tried < post.question.revision:
            _queue_update(tx, post.question.wait, post)
        else:
            _save(tx, post, updating=False)


def _post_of(effect: Effect) -> SlackPost:
    return _POST.get(id=UUID(effect.request["post"]))


register_effect(UPDATE, Update())
