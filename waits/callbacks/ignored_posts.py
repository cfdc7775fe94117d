"""Records the posts to a callback that don't satisfy its `until`. The link stays valid."""

from typing import NamedTuple

from waits.history_kinds import WaitHistory
from waits.models import CommWaitPool
from waits.nodes.callback_until import Miss, why_missed
from waits.nodes.wait_data import CallbackData, IgnoredPosts
from waits.stored_data import read_data, save_data
from workflows.api.body_parsing import json_if_any
from workflows.definition.values import Json, checked_json, format_time
from workflows.engine import JobTransaction
from workflows.errors import InvalidError
from workflows.link_tokens import scrub
from workflows.redaction import Redaction

# For each wait, this many that fail the condition, and as many on which it can't be evaluated.
MAX_IN_HISTORY = 20


class Post(NamedTuple):
    payload: Json
    # None if it ends the wait.
    miss: Miss | None


def judge(wait: CommWaitPool, payload: Json) -> Post:
    if not (until := read_data(wait, CallbackData).get("until")):
        return Post(payload, None)
    # JSON that is sent as text, as `fetch` does by default, would otherwise pass for a ping.
    if (data := json_if_any(payload)) is not payload:
        checked_json([data], "The body, as part of a step's output,")
        payload = scrub(data)
    return Post(payload, why_missed(until, payload))


def record_ignored(
    tx: JobTransaction, wait: CommWaitPool, payload: Json, miss: Miss, actor: str
) -> None:
    """Count the post and keep it as the latest. The first few also go into the history."""
    # No template reads an ignored post, so its secrets need not be kept.
    post, reason = Redaction.of(wait.job).hide_in_unused_output(
        wait.node_id, {"payload": payload}, miss.reason
    )
    data = read_data(wait, CallbackData)
    before = data.get("ignored")
    count, undecided = (before["count"], before["undecided"]) if before else (0, 0)
    if (undecided if miss.is_undecided else count - undecided) < MAX_IN_HISTORY:
        detail = {"message": reason, **post}
        tx.add_history(wait.job, WaitHistory.CALLBACK_IGNORED, wait, actor=actor, **detail)
    elif miss.is_undecided:
        # It may be the answer, so it is never acknowledged without being kept.
        raise InvalidError("until_failed", miss.reason)
    ignored = IgnoredPosts(
        count=count + 1,
        undecided=undecided + miss.is_undecided,
        last={"at": format_time(tx.now), "reason": reason, "payload": post["payload"]},
    )
    save_data(wait, data | {"ignored": ignored})


def why_silence_is_unsure(wait: CommWaitPool) -> str | None:
    """Say why the wait must not time out as if nobody had answered, if it must not."""
    ignored = read_data(wait, CallbackData).get("ignored")
    if not (ignored and ignored["undecided"]):
        return None
    return (
        "`until` could not be evaluated on a post to the link, which may have been the answer. "
        "The post and the cause are in the Job's history."
    )
