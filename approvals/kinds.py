"""The wait of an `ApprovalNode`. A kind adds how people are asked and how its output is worded."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import cast

from approvals.delegation.shares import may_have_delegates, update_delegates
from approvals.models import Vote
from approvals.nodes.wait_data import VotingData
from approvals.rules import VotingRules, people_except
from waits.ending import Outcome, end_waits
from waits.kinds import wait_kind
from waits.models import CommWaitPool, Recipient
from waits.nodes.wait_data import QuestionData
from waits.recipients.people_wait import (
    Occasion,
    PeopleWait,
    Reason,
    add_recipients,
    recipients_of,
    revoked_among,
)
from waits.recipients.person import People, Person
from waits.stored_data import read_data, save_data
from workflows.db.statements import Param, Statement
from workflows.definition.outcomes import Call, Done, Ending, Failed, RetryPolicy
from workflows.definition.values import Json, format_time
from workflows.engine import JobTransaction, notify_subscribers
from workflows.errors import ConflictError, InvalidError

REMINDER = "approval_reminder"
ESCALATION = "approval_escalation"

_VOTES = Statement(Vote.objects.filter(wait_id=Param("wait")).order_by("position"))


class VotingWait(PeopleWait):
    """Implement `ask`, `identify` and `output`. Also see `voted`, `extended` and `ended`."""

    def output(self, vote: Vote) -> dict[str, Json]:
        """Build the step's output from the deciding vote. `decisions` is added to it."""
        raise NotImplementedError

    def shown(self, wait: CommWaitPool) -> dict[str, Json]:
        """Return the question as people read it, for the inbox and the decision record."""
        shown = {"message": read_data(wait, QuestionData)["message"], "details": [], "fields": []}
        options = read_data(wait, VotingData).get("options")
        return shown | ({"options": options} if options else {})

    def confirm(self, recipient: Recipient) -> None:
        """Raise if a recipient may not decide after all. It runs before the Job is locked."""

    def voted(self, tx: JobTransaction, wait: CommWaitPool) -> None:
        """React to a vote that leaves the wait open."""

    def opened(self, tx: JobTransaction, wait: CommWaitPool) -> None:
        """Ask the approvers. A kind that must look them up first calls `begin_with` later."""
        self._begin(tx, wait)

    def begin_with(
        self, tx: JobTransaction, wait: CommWaitPool, found: Mapping[Person, Person]
    ) -> None:
        """Ask the approvers as they were looked up, or fail the step if the quorum is too high."""
        try:
            rules = rules_of(wait).normalized(found)
            save_data(wait, read_data(wait, VotingData) | {"panel": rules.as_json()})
            rules.check_reachable(escalates_in_time=_escalates_in_time(wait))
        except InvalidError as error:
            end_waits(tx, [(wait, Failed(error.code, error.message))], Outcome.FAILED)
        else:
            self._begin(tx, wait)

    def _begin(self, tx: JobTransaction, wait: CommWaitPool) -> None:
        data, rules = read_data(wait, VotingData), rules_of(wait)
        first = rules.approvers[:1] if rules.sequential else rules.approvers
        asked = add_recipients(tx, wait, first, Reason.LISTED)
        self.ask(tx, wait, asked, Occasion.START)
        self._ask_delegates(tx, wait, rules, asked)
        notify_of_approval(tx, wait, "approval.requested")
        # Also those past the deadline, which may yet be extended.
        reminders = [(REMINDER, at) for at in data["remindAt"]]
        for kind, at in [*reminders, (ESCALATION, data["escalateAt"])]:
            if at:
                call = Call(kind, {"wait": str(wait.id), "at": at}, RetryPolicy(attempts=1))
                tx.enqueue_effect(wait.job, wait, call, due_at=datetime.fromisoformat(at))

    def ask_next(self, tx: JobTransaction, wait: CommWaitPool, approvals: int) -> None:
        """Move a chain on. Those whom the escalation added stood in for the turn that has ended."""
        tx.flush()
        wait.recipients.filter(may_answer=True).update(may_answer=False)
        added = add_recipients(tx, wait, [rules_of(wait).approvers[approvals]], Reason.LISTED)
        # Someone who has left keeps their place, until an operator reassigns it.
        if not revoked_among(added):
            self.ask(tx, wait, added, Occasion.TURN)

    def seats_changed(self, tx: JobTransaction, wait: CommWaitPool) -> None:
        tx.flush()
        if may_have_delegates(wait):
            self._ask_delegates(tx, wait, rules_of(wait), recipients_of(tx, wait))

    def _ask_delegates(
        self,
        tx: JobTransaction,
        wait: CommWaitPool,
        rules: VotingRules,
        recipients: Sequence[Recipient],
    ) -> None:
        added = update_delegates(tx, wait, rules, recipients)
        if added:
            self.ask(tx, wait, added, Occasion.DELEGATION)

    def quorum(self, wait: CommWaitPool) -> int:
        """Count those who must be reached by now. In a chain, one silent person holds the rest."""
        rules = rules_of(wait)
        return rules.needed_after(wait.votes.count() if rules.sequential else 0)

    def is_open_to_all(self, wait: CommWaitPool) -> bool:
        return rules_of(wait).open_to_all

    def check_replacement(self, wait: CommWaitPool, person: Person) -> None:
        rules, recipients = rules_of(wait), list(wait.recipients.all())
        if rules.excludes(person):
            raise ConflictError("excluded", f"{person} is excluded from deciding this.")
        if rules.sequential and person in People(rules.approvers[wait.votes.count() + 1 :]):
            message = f"{person} comes later in the chain, and nobody has two votes."
            raise ConflictError("already_asked", message)
        asked = len({r.seat for r in recipients if r.may_answer or r.answered_at})
        to_come = people_except(pending_escalation(wait, recipients), known=[person])
        if not rules.open_to_all and asked + len(to_come) < self.quorum(wait):
            message = f"The quorum of {rules.quorum} already counts on {person}, by escalation."
            raise ConflictError("quorum_unreachable", message)

    def at_deadline(self, wait: CommWaitPool) -> Ending:
        ending = super().at_deadline(wait)
        if isinstance(ending, Done) and read_data(wait, VotingData)["listsDecisions"]:
            return with_decisions(ending, votes_on(wait))
        return ending

    def timed_out(self, tx: JobTransaction, wait: CommWaitPool) -> None:
        notify_of_approval(tx, wait, "approval.decided", decision="timeout")


def notify_of_approval(tx: JobTransaction, wait: CommWaitPool, type: str, **data: str) -> None:
    notify_subscribers(tx, wait.job, type, approvalId=str(wait.id), nodeId=wait.node_id, **data)


def voting_kind(wait: CommWaitPool) -> VotingWait:
    return cast(VotingWait, wait_kind(wait.kind))


def rules_of(wait: CommWaitPool) -> VotingRules:
    return VotingRules.from_json(read_data(wait, VotingData)["panel"])


def votes_on(wait: CommWaitPool) -> list[Vote]:
    return _VOTES.objects(wait=wait.id)


def pending_escalation(wait: CommWaitPool, recipients: Iterable[Recipient]) -> tuple[Person, ...]:
    """List the people whom the escalation has yet to add, less anyone who was asked before."""
    if not _escalates_in_time(wait):
        return ()
    asked = (r.person for r in recipients if r.answered_at or not r.delegator_id)
    return people_except(rules_of(wait).reserves, known=asked)


def _escalates_in_time(wait: CommWaitPool) -> bool:
    at = read_data(wait, VotingData)["escalateAt"]
    return at is not None and datetime.fromisoformat(at) < wait.closes_at


def on_behalf_of(vote: Vote) -> dict[str, Json]:
    """Build the output that only a delegate's vote has."""
    return {"onBehalfOf": vote.on_behalf_of} if vote.on_behalf_of else {}


def with_decisions(ending: Done, votes: Iterable[Vote]) -> Done:
    decisions = [
        {
            "respondent": vote.person,
            "decision": str(vote.decision),
            "comment": vote.comment,
            "decidedAt": format_time(vote.decided_at),
            "route": vote.route,
            **on_behalf_of(vote),
        }
        for vote in votes
    ]
    return replace(ending, output=ending.output | {"decisions": decisions})
