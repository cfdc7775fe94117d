"""Building a question's Slack message. All run data in it is escaped, or is plain text."""

import html
import re
from collections.abc import Iterable
from datetime import datetime
from html import escape

from approvals.answers import options_of
from approvals.kinds import rules_of, votes_on
from approvals.models import Decision, SlackQuestion, Vote
from approvals.nodes.wait_data import SlackApprovalData
from approvals.slack.markup import as_mrkdwn, rich_blocks
from approvals.slack.payloads import OPTION_PREFIX
from waits.ending import Outcome
from waits.links.recipient_link import without_control_characters
from waits.look import look_of_wait
from waits.models import CommWaitPool, Recipient
from waits.stored_data import read_data
from workflows.db.statements import Param, Statement
from workflows.definition.values import Json
from workflows.translation import gettext, join
from workflows.workspaces.look import Look
from workflows.workspaces.models import Mode

_MAX_SECTION = 3000
# `chat.update` refuses a `text` of over 4,000 bytes, and a character has up to four.
_MAX_SUMMARY = 600
# A link, an entity or a character: a section may end only between two of these.
_PIECE = re.compile(r"<[^<>]{1,2000}>|&\w{2,3};|.", re.DOTALL)

_LABELS = {Decision.APPROVE: gettext("Approve"), Decision.REJECT: gettext("Reject")}
_WITHDRAWN = {
    "job_cancelled": gettext("*Cancelled.* No decision is needed."),
    "job_failed": gettext("*Withdrawn:* the Job failed."),
    "workflow_disabled": gettext("*Withdrawn:* the workflow was disabled."),
    "lost_race": gettext("*Withdrawn:* something else settled it first."),
}

MAX_MENTIONS = 25

_AWAITED = Statement(
    Recipient.objects.filter(wait_id=Param("wait"), may_answer=True).order_by("asked_at", "account")
)


def message_for(question: SlackQuestion) -> dict[str, Json]:
    """Build the message's `text` and `blocks`, as the wait stands now."""
    wait = question.wait
    votes, look = votes_on(wait), look_of_wait(wait)
    markup = without_control_characters(read_data(wait, SlackApprovalData)["markup"])
    if wait.already_executed:
        status, buttons = _outcome(question, votes), []
    else:
        status, buttons = _progress(wait, votes), [_buttons(wait, look)]
    if wait.mode == Mode.TEST:
        status = join([gettext("[Test]"), status])
    status = look.translate(status)
    shown = rich_blocks(markup) or [
        {"type": "section", "text": _markup(text)} for text in _split(markup, _MAX_SECTION)
    ]
    footer = {"type": "context", "elements": [_markup(status)]}
    summary = _split(as_mrkdwn(markup), _MAX_SUMMARY)[0]
    return {"text": f"{summary}\n{status}", "blocks": [*shown, *buttons, footer]}


def mentions(people: Iterable[Recipient | Vote]) -> str:
    """Mention as many as fit in a block. Someone whom Slack doesn't know is named as text."""
    names = [
        f"<@{each.account}>" if each.account else escape(str(each.person), quote=False)
        for each in people
    ]
    return ", ".join(names[:MAX_MENTIONS] + ["…"] * (len(names) > MAX_MENTIONS))


def _markup(text: str) -> dict[str, Json]:
    # Without `verbatim`, Slack would make a mention of a bare @channel.
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def _split(markup: str, limit: int) -> list[str]:
    sections = [""]
    for piece in _PIECE.findall(markup):
        if len(sections[-1]) + len(piece) > limit:
            sections.append("")
        sections[-1] += piece
    return sections


def _buttons(wait: CommWaitPool, look: Look) -> dict[str, Json]:
    styles = {Decision.APPROVE: "primary", Decision.REJECT: "danger"}
    elements = [
        {
            "type": "button",
            "action_id": decision.value,
            "text": {"type": "plain_text", "text": look.translate(_LABELS[decision])},
            "style": style,
            "value": str(wait.id),
        }
        for decision, style in styles.items()
    ]
    elements += [
        {
            "type": "button",
            "action_id": f"{OPTION_PREFIX}{id}",
            "text": {"type": "plain_text", "text": label},
            "value": str(wait.id),
        }
        for id, label in options_of(wait).items()
    ]
    return {"type": "actions", "block_id": "decision", "elements": elements}


def _progress(wait: CommWaitPool, votes: list[Vote]) -> str:
    rules = rules_of(wait)
    awaited = mentions(_AWAITED.objects(wait=wait.id))
    deadline = _format_time(wait.closes_at)
    if rules.open_to_all:
        waiting = gettext("Waiting for anyone in this channel until %(time)s.", time=deadline)
    elif awaited:
        waiting = gettext("Waiting for %(who)s until %(time)s.", who=awaited, time=deadline)
    else:
        waiting = gettext("Waiting for the escalation until %(time)s.", time=deadline)
    if rules.quorum == 1:
        return waiting
    if votes:
        so_far = gettext(
            "%(count)s of %(quorum)s approvals: %(who)s.",
            count=len(votes),
            quorum=rules.quorum,
            who=mentions(votes),
        )
    else:
        so_far = gettext("0 of %(quorum)s approvals.", quorum=rules.quorum)
    return join([so_far, waiting])


def _outcome(question: SlackQuestion, votes: list[Vote]) -> str:
    outcome = question.wait.outcome
    if outcome == Outcome.ANSWERED and votes[-1].approves:
        return gettext(
            "*Approved* by %(who)s, %(time)s.",
            who=mentions(votes),
            time=_format_time(votes[-1].decided_at),
        )
    if outcome == Outcome.ANSWERED and (label := options_of(question.wait).get(votes[-1].decision)):
        ending = gettext(
            "*Answered* by %(who)s, %(time)s: %(answer)s.",
            who=mentions(votes[-1:]),
            time=_format_time(votes[-1].decided_at),
            answer=html.escape(label, quote=False),
        )
    elif outcome == Outcome.ANSWERED:
        ending = gettext(
            "*Rejected* by %(who)s, %(time)s.",
            who=mentions(votes[-1:]),
            time=_format_time(votes[-1].decided_at),
        )
    elif outcome == Outcome.TIMED_OUT:
        ending = gettext("*Timed out* with no decision.")
    else:
        ending = _WITHDRAWN.get(
            question.withdrawn_for, gettext("*Withdrawn.* No decision is needed.")
        )
    in_favour = mentions(vote for vote in votes if vote.approves)
    earlier = gettext("In favour before that: %(who)s.", who=in_favour)
    return join([ending, earlier]) if in_favour else ending


def _format_time(moment: datetime) -> str:
    """Format a time so that Slack shows it in each reader's own zone."""
    form = gettext("%(date)s at %(time)s", date="{date_short_pretty}", time="{time}")
    return join([f"<!date^{int(moment.timestamp())}^", form, f"|{moment:%Y-%m-%d %H:%M} UTC>"], "")
