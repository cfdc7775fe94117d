"""A Job's history in words."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from django.utils.text import Truncator

from approvals.history_kinds import ApprovalHistory
from ezflow.console.jobs.data import UNREADABLE, readable
from ezflow.templatetags.ezflow_console import exact
from waits.history_kinds import WaitHistory
from workflows.definition.values import Json, to_text
from workflows.engine import Index
from workflows.models import HistoryEntry
from workflows.models.history_kinds import JobHistory
from workflows.redaction.credentials import hide_credentials

_MAX_POST_SHOWN = 2000

# By kind: a tone, and a sentence over the entry's details. `by` names its actor, if it has one.
_WORDING: dict[str, tuple[str, str]] = {
    JobHistory.JOB_STARTED: ("running", "Started{by}."),
    JobHistory.JOB_COMPLETED: ("completed", "Completed."),
    JobHistory.JOB_FAILED: ("failed", "The Job failed: {message}"),
    JobHistory.JOB_CANCELLED: ("cancelled", "Cancelled{by}."),
    JobHistory.JOB_RETRIED: ("running", "Retried{by}."),
    JobHistory.JOB_UPGRADED: ("running", "Upgraded from version {from} to {to}{by}."),
    JobHistory.ITEM_RETRIED: ("running", "Item {item} was taken up again{by}."),
    JobHistory.STEP_RESOLVED: ("completed", "Resolved{by}: the call did happen."),
    JobHistory.JOB_STALLED: ("failed", "Stalled, and being tried again: {message}"),
    JobHistory.ANSWER_OVER_BUDGET: ("failed", "An answer was refused: the budget was spent."),
    JobHistory.EVENT_OVER_BUDGET: ("failed", "An event was refused: the budget was spent."),
    JobHistory.CLEAN_UP_OWED: ("waiting", "A failure was caught, so a clean-up is owed: {message}"),
    JobHistory.CLEAN_UP_STARTED: ("running", "The clean-up “{workflow}” started."),
    JobHistory.CLEAN_UP_REFUSED: ("failed", "The clean-up can't start: {message}"),
    JobHistory.CHILD_STARTED: ("running", "Started the child “{workflow}”."),
    JobHistory.RETRY_REFUSED: ("failed", "Its parent could not retry it: {message}"),
    JobHistory.STEP_FAILED: ("failed", "Failed: {message}"),
    JobHistory.ATTEMPT_FAILED: ("waiting", "Attempt {attempt} failed: {message}"),
    JobHistory.SEND_WINDOW_CLOSED: ("waiting", "Held for its send window, until {until}."),
    WaitHistory.WAIT_STARTED: ("", "Began to wait, until {expiresAt}."),
    WaitHistory.WAIT_TIMED_OUT: ("waiting", "The wait expired{by}."),
    WaitHistory.WAIT_UNDELIVERED: (
        "failed",
        "The wait was ended{by} before enough people could answer.",
    ),
    WaitHistory.WAIT_WITHDRAWN: ("", "The wait was withdrawn: {reason}."),
    WaitHistory.WAIT_EXTENDED: ("", "The deadline was moved to {to}{by}."),
    WaitHistory.WAIT_RESENT: ("", "Sent again{by}."),
    WaitHistory.WAIT_REASSIGNED: ("", "Reassigned from {from} to {to}{by}."),
    WaitHistory.REASSIGNMENT_MAIL_SENT: ("", "{to} was told of the reassignment."),
    WaitHistory.REASSIGNMENT_MAIL_FAILED: (
        "failed",
        "{to} could not be told of the reassignment: {message}",
    ),
    ApprovalHistory.WAIT_ESCALATED: ("", "Escalated to {to}."),
    ApprovalHistory.DELEGATE_ASKED: ("", "Asking {to}, as the delegate of {onBehalfOf}."),
    ApprovalHistory.REMINDER_DUE: ("", "Reminding {to}."),
    WaitHistory.MAIL_SENT: ("", "Mail sent to {to}."),
    WaitHistory.MAIL_DEFERRED: (
        "waiting",
        "Mail to {to} was put off at attempt {attempt}: {message}",
    ),
    WaitHistory.MAIL_FAILED: ("failed", "Mail to {to} failed: {message}"),
    WaitHistory.REQUEST_SENT: ("", "The request was sent, and answered with {status}."),
    JobHistory.REQUEST_FAILED: ("failed", "The request failed: {message}"),
    ApprovalHistory.SLACK_POSTED: ("", "Posted in the Slack channel {channel}."),
    ApprovalHistory.SLACK_POST_FAILED: ("failed", "A post to Slack failed: {message}"),
    ApprovalHistory.SLACK_UPDATE_FAILED: (
        "waiting",
        "The Slack message could not be updated: {message}",
    ),
    ApprovalHistory.SLACK_CHECK_FAILED: (
        "failed",
        "A click by {user} could not be checked: {message}",
    ),
    ApprovalHistory.VOTE_REFUSED: ("waiting", "A click on “{decision}”{by} was refused: {reason}."),
    WaitHistory.AUTO_REPLY_IGNORED: ("waiting", "An automatic reply was ignored: {reason}"),
    WaitHistory.CALLBACK_RECEIVED: ("completed", "The callback was answered{by}."),
}

_UPGRADE_DETAILS = {
    "renamed": " Renamed: {renamed}.",
    "skipped": " Skipped: {skipped}.",
    "restarted": " Begun again: {restarted}.",
    "changedCalls": " Changed after an approval: {changedCalls}.",
}


@dataclass(frozen=True)
class Note:
    id: int
    at: datetime
    kind: str
    node_id: str
    index: Index
    # A step status, which gives it its colour and icon.
    tone: str
    text: str
    # What a person wrote.
    quote: str = ""
    is_ignored_event: bool = False


def note_of(entry: HistoryEntry) -> Note:
    detail = readable(lambda: entry.detail or {})
    place = (entry.id, entry.at, entry.kind, entry.node_id, entry.index)
    title = entry.kind.replace("_", " ").capitalize()
    by = f" by {entry.actor}" if entry.actor else ""
    if detail is None:
        return Note(*place, "", f"{title}{by}. {UNREADABLE}")
    if entry.kind == WaitHistory.EVENT:
        ignored = not detail["counted"]
        tone = "waiting" if ignored else "completed"
        return Note(*place, tone, _event(entry, detail), is_ignored_event=ignored)
    if entry.kind == WaitHistory.CALLBACK_IGNORED:
        text = f"A post to the link was passed over. {detail['message']}"
        # The API's history has all of it.
        posted = Truncator(to_text(hide_credentials(detail["payload"]))).chars(_MAX_POST_SHOWN)
        return Note(*place, "waiting", text, posted)
    if entry.kind == ApprovalHistory.VOTE_CAST:
        through = f", through the API key {detail['key']}" if "key" in detail else ""
        if label := detail.get("label"):
            text = f'{entry.actor} answered "{label}"{through}.'
            return Note(*place, "waiting", text, detail["comment"])
        approves = detail["decision"] == "approve"
        text = f"{entry.actor} {'approved' if approves else 'rejected'}{through}."
        return Note(*place, "completed" if approves else "failed", text, detail["comment"])
    values = {name: _in_words(entry.kind, name, value) for name, value in detail.items()}
    if entry.kind not in _WORDING:
        listed = "".join(f" · {name}: {value}" for name, value in values.items() if value)
        return Note(*place, "", f"{title}{by}{listed}")
    tone, sentence = _WORDING[entry.kind]
    if entry.kind == JobHistory.JOB_UPGRADED:
        sentence += "".join(more for name, more in _UPGRADE_DETAILS.items() if name in values)
    return Note(*place, tone, sentence.format_map(defaultdict(str, values, by=by)))


def _in_words(kind: str, name: str, value: Json) -> str:
    if name == "expiresAt" or kind in (WaitHistory.WAIT_EXTENDED, JobHistory.SEND_WINDOW_CLOSED):
        return exact(datetime.fromisoformat(value))
    if name == "renamed":
        return ", ".join(f"{old} to {new}" for old, new in value.items())
    if name == "reason":
        return str(value).replace("_", " ")
    return (
        ", ".join(map(str, value))
        if isinstance(value, list)
        else str("" if value is None else value)
    )


def _event(entry: HistoryEntry, detail: dict[str, Json]) -> str:
    named = [f"{name} “{detail[name]}”" for name in ("event", "action") if name in detail]
    what = " with ".join(named) or "session event"
    fate = "counted" if detail["counted"] else "was ignored"
    reason = f" ({detail['reason']})" if "reason" in detail else ""
    return f"The {what} from {entry.actor or detail['source']} {fate}. {detail['message']}{reason}"
