"""The rules for casting a vote, whichever route it comes by."""

from datetime import datetime

from approvals.answers import agreed_values, checked_decision, options_of, require_agreed_values
from approvals.history_kinds import ApprovalHistory
from approvals.kinds import (
    notify_of_approval,
    on_behalf_of,
    rules_of,
    votes_on,
    voting_kind,
    with_decisions,
)
from approvals.models import Decision, Vote
from approvals.nodes.base import APPROVED, REJECTED
from approvals.nodes.wait_data import VotingData
from waits.ending import Outcome, end_waits
from waits.models import CommWaitPool, Recipient
from waits.recipients.people_wait import (
    MayNotAnswerError,
    Reason,
    add_recipients,
    awaited_recipient,
    mark_answered,
    recipients_like,
)
from waits.recipients.person import Person
from waits.stored_data import read_data
from workflows.definition.node import Route
from workflows.definition.outcomes import Done
from workflows.definition.values import Json, checked_json
from workflows.engine import JobTransaction
from workflows.errors import InvalidError
from workflows.link_tokens import scrub
from workflows.translation import gettext
from workflows.workspaces.actors import current_key_prefix

MAX_COMMENT_LENGTH = 1000


def clean_comment(comment: Json) -> str:
    if not isinstance(comment, str | None):
        raise InvalidError("invalid_comment", gettext("The comment must be one piece of text."))
    # A browser sends each line break as two characters.
    text: str = scrub(comment or "").replace("\r\n", "\n").strip()
    if len(text) > MAX_COMMENT_LENGTH:
        raise InvalidError(
            "invalid_comment",
            gettext(
                "The comment has %(length)s characters; the limit is %(limit)s.",
                length=len(text),
                limit=MAX_COMMENT_LENGTH,
            ),
        )
    checked_json(text, "The comment")
    return text


def cast_vote(
    tx: JobTransaction,
    wait: CommWaitPool,
    person: Person,
    decision: str,
    route: str,
    comment: str = "",
    fields: dict[str, Json] | None = None,
    *,
    cast_at: datetime | None = None,
) -> None:
    """Record and count a vote, under `answering`. Raise `MayNotAnswerError` to say why not.

    `decision` is a `Decision`, or the id of one of the approval's options.
    `cast_at` is for a vote that came in earlier, and had to be checked first.
    """
    decision = checked_decision(wait, decision)
    comment, voter = clean_comment(comment), _voter(tx, wait, person)
    # Where one vote decides, an open wait has none.
    earlier = votes_on(wait) if rules_of(wait).quorum > 1 else []
    if decision == Decision.APPROVE:
        require_agreed_values(fields, agreed_values(earlier))
    mark_answered(tx, voter)
    if voter.delegator_id:
        wait.recipients.filter(id=voter.delegator_id).update(may_answer=False)
    vote = Vote(
        wait=wait,
        position=len(earlier),
        person=str(voter),
        account=voter.account,
        user=voter.user,
        on_behalf_of=voter.on_behalf_of,
        decision=decision,
        route=route,
        key=current_key_prefix(),
        decided_at=cast_at or tx.now,
    )
    vote.comment, vote.name = comment, person.name or _known_name(wait, person)
    vote.fields = fields or None
    tx.add(vote)
    detail = {"decision": decision, "comment": comment, "route": route}
    if label := options_of(wait).get(decision):
        detail["label"] = label
    if vote.key:
        detail["key"] = vote.key
    detail |= on_behalf_of(vote)
    filled = {"fields": fields} if fields else {}
    tx.add_history(wait.job, ApprovalHistory.VOTE_CAST, wait, actor=vote.person, **detail, **filled)
    _end_if_decided(tx, wait, [*earlier, vote])


def _voter(tx: JobTransaction, wait: CommWaitPool, person: Person) -> Recipient:
    rules, recipients = rules_of(wait), recipients_like(tx, wait, person)
    if rules.excludes(person):
        raise MayNotAnswerError("excluded", f"{person} is excluded from deciding this.")
    # Without an account, there is no telling that they are not excluded, or have not voted.
    may_join = rules.open_to_all and person.account
    if may_join and not any(person.is_same(recipient.person) for recipient in recipients):
        recipients = add_recipients(tx, wait, [person], Reason.CHANNEL)
        tx.flush()
    voter = awaited_recipient(person, recipients)
    if rules.excludes(voter.person):
        raise MayNotAnswerError("excluded", f"{voter} is excluded from deciding this.")
    return voter


def _known_name(wait: CommWaitPool, person: Person) -> str:
    named = (known for known in rules_of(wait).everyone if known.name)
    return next((known.name for known in named if known.is_same(person)), "")


def _end_if_decided(tx: JobTransaction, wait: CommWaitPool, votes: list[Vote]) -> None:
    """End the wait on a quorum, or on any other answer. So all earlier votes are approvals."""
    kind, rules, last = voting_kind(wait), rules_of(wait), votes[-1]
    if last.approves and len(votes) < rules.quorum:
        if rules.sequential:
            kind.ask_next(tx, wait, len(votes))
        kind.seats_changed(tx, wait)
        kind.voted(tx, wait)
        return
    routes: dict[str, Route] = {Decision.APPROVE: APPROVED, Decision.REJECT: REJECTED}
    labels = routes[last.decision].labels if last.decision in routes else {last.decision}
    named = {"decision": last.decision} if options_of(wait) else {}
    ending = Done(kind.output(last) | named | on_behalf_of(last), tuple(sorted(labels)))
    if read_data(wait, VotingData)["listsDecisions"]:
        ending = with_decisions(ending, votes)
    end_waits(tx, [(wait, ending)], Outcome.ANSWERED)
    notify_of_approval(tx, wait, "approval.decided", decision=str(last.decision))
