"""The rules for casting a vote, whichever route it comes by."""

from approvals.models import Decision, Vote
from approvals.nodes.approval import APPROVED, REJECTED, WaitForApproval
from waits.ending import Outcome, end_waits
from waits.links.recipients import mark_answered
from waits.links.tokens import scrub
from waits.models import CommWaitPool
from workflows.definition.outcomes import Done
from workflows.definition.values import Json, format_time
from workflows.engine.ledger import Ledger
from workflows.errors import InvalidError

MAX_COMMENT_LENGTH = 1000


def clean_comment(comment: Json) -> str:
    if not isinstance(comment, str | None):
        raise InvalidError("invalid_comment", "The comment must be one piece of text.")
    # A browser sends each line break as two characters.
    text: str = scrub(comment or "").replace("\r\n", "\n").strip()
    if len(text) > MAX_COMMENT_LENGTH:
        raise InvalidError(
            "invalid_comment",
            f"The comment has {len(text):,} characters; the limit is {MAX_COMMENT_LENGTH:,}.",
        )
    return text


def cast_vote(
    ledger: Ledger, wait: CommWaitPool, person: str, decision: Decision, comment: str, route: str
) -> Vote:
    """Call it under `answering`. `NotFoundError` says that `person` has no say, or has had it."""
    vote = Vote(wait=wait, person=person, decision=decision, route=route, decided_at=ledger.now)
    vote.comment = comment = clean_comment(comment)
    mark_answered(ledger, wait, person)
    ledger.add(vote)
    detail = {"decision": decision.value, "comment": comment, "route": route}
    ledger.note(wait.job, "vote_cast", wait, actor=person, **detail)
    end_waits(ledger, [(wait, _settled_by(vote))], Outcome.ANSWERED)
    return vote


def _settled_by(vote: Vote) -> Done:
    approved = vote.decision == Decision.APPROVE
    output = WaitForApproval.answered(
        approved=approved,
        decision=str(vote.decision),
        respondent=vote.person,
        comment=vote.comment,
        decidedAt=format_time(vote.decided_at),
    )
    return Done(output, tuple(sorted((APPROVED if approved else REJECTED).labels)))
