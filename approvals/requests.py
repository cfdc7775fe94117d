"""The approvals that ask one person, and deciding them in that person's name.

The inbox, the Python API, the HTTP API and a host's own pages all come through here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Any
from uuid import UUID

from django.db.models import F, Q, QuerySet

from approvals.answers import checked_decision
from approvals.forms import Answer, read_answer
from approvals.kinds import VotingWait, voting_kind
from approvals.models import Decision
from approvals.voting import cast_vote
from waits.ending import Outcome, WaitEndedError, answer_and_advance, is_answerable
from waits.kinds import names_of_kinds
from waits.models import Recipient
from waits.models.links import AWAITED, addressed_to, asked_as_user
from waits.recipients.people_wait import MayNotAnswerError, revoked_among
from waits.stored_data import read_data
from workflows.budget_refusals import recording_refusals
from workflows.db import clock
from workflows.definition.values import Json
from workflows.errors import ConflictError, EzFlowError, ForbiddenError, InvalidError, NotFoundError
from workflows.translation import gettext
from workflows.workspaces.budget import Spender, spend
from workflows.workspaces.host_project import is_host_project
from workflows.workspaces.members import clean_address
from workflows.workspaces.models import Member, Workspace

# Counting stops here, so that it costs the same however many are open.
MAX_COUNTED = 1000

_ORDER = ("open_until", "id")
_ENDINGS: dict[str, str] = {
    Outcome.ANSWERED: gettext("Someone else had already decided it."),
    Outcome.TIMED_OUT: gettext("Its deadline had passed."),
}


@dataclass(frozen=True)
class Approver:
    """A person, as the ways in which a `Recipient` can be theirs."""

    # Each is served by an index of its own.
    identities: tuple[Q, ...]
    # False for an address that a caller only names.
    is_logged_in: bool
    within: Q

    @classmethod
    def of(
        cls, who: Any, workspace: Workspace | None = None, mode: str | None = None
    ) -> "Approver":
        """Takes a user, or an address in a workspace. An anonymous user is asked nothing."""
        scope = {"wait__workspace": workspace, "wait__mode": mode}
        within = Q(**{name: value for name, value in scope.items() if value})
        if isinstance(who, str):
            return cls((addressed_to(clean_address(who)),), False, within)
        if not hasattr(who, "is_authenticated"):
            message = f"Give a user or an email address, not {type(who).__name__}."
            raise InvalidError("invalid_request", message)
        is_active = who.is_authenticated and who.is_active
        return cls(_identities_of(who) if is_active else (), True, within)

    def requests(self) -> QuerySet[Recipient]:
        """Selects all that they were ever asked, open or not."""
        return _with_waits(self._approvals().filter(reduce(or_, self.identities, Q(pk__in=[]))))

    def open_requests(self) -> "OpenRequests":
        return OpenRequests(self.identities, self._approvals())

    def find_request(self, wait_id: UUID) -> Recipient:
        """Finds their request in a wait, even one that has ended."""
        theirs = list(self.requests().filter(wait_id=wait_id).order_by("asked_at", "id"))
        if not self.is_logged_in and len({each.user for each in theirs if each.is_current}) > 1:
            message = "Several users who are asked have this address. Give the user instead."
            raise ConflictError("ambiguous_approver", message)
        if theirs:
            return max(theirs, key=lambda each: (each.may_answer, each.is_current))
        raise NotFoundError("not_asked", gettext("It does not exist, or was not addressed to you."))

    def _approvals(self) -> QuerySet[Recipient]:
        return Recipient.objects.filter(self.within, wait__kind__in=names_of_kinds(VotingWait))


def _identities_of(user: Any) -> tuple[Q, ...]:
    """Goes by the user's memberships, since they can change the address in their own account."""
    workspaces: dict[str, list[int]] = {}
    for member in Member.objects.filter(user_id=user.pk):
        workspaces.setdefault(member.email, []).append(member.workspace_id)
    as_member = tuple(
        addressed_to(email) & Q(wait__workspace_id__in=ids, is_host_user=False)
        for email, ids in workspaces.items()
    )
    return (*as_member, asked_as_user(user.pk)) if is_host_project() else as_member


def _with_waits(recipients: QuerySet[Recipient]) -> QuerySet[Recipient]:
    return recipients.select_related("wait__job__origin_row", "wait__workspace")


@dataclass(frozen=True)
class OpenRequests:
    """What waits for one person, the earliest deadline first. Slice it, or give it to a Paginator.

    Each identity is read in the order of its own index. One query with an OR would sort them all.
    """

    identities: tuple[Q, ...]
    among: QuerySet[Recipient]
    max_counted: int = MAX_COUNTED
    ordered = True

    def filter(self, *conditions: Q, **lookups: Any) -> "OpenRequests":
        """Narrows it, with lookups on `Recipient`."""
        return replace(self, among=self.among.filter(*conditions, **lookups))

    def count(self) -> int:
        """Counts them, up to `max_counted`."""
        return min(self._first(self.max_counted).count(), self.max_counted)

    def count_all(self) -> int:
        return self._still_open().filter(reduce(or_, self.identities, Q(pk__in=[]))).count()

    def __getitem__(self, part: slice) -> list[Recipient]:
        return without_revoked(self.rows(part))

    def rows(self, part: slice) -> list[Recipient]:
        """Reads a slice, including any request that the person has lost the right to answer."""
        ids = self._first(part.stop).order_by(*_ORDER).values("id")[part]
        return list(_with_waits(Recipient.objects.filter(id__in=ids)).order_by(*_ORDER))

    def _still_open(self) -> QuerySet[Recipient]:
        return self.among.filter(
            AWAITED,
            wait__already_executed=False,
            wait__closes_at__gt=clock.now(),
            wait__job__epoch=F("wait__workflow__epoch"),
        )

    def _first(self, count: int) -> QuerySet[Recipient]:
        """Selects the first `count` of each identity."""
        return first_of_each(self._still_open().order_by(*_ORDER), self.identities, count)


def first_of_each(
    ordered: QuerySet[Recipient], identities: Sequence[Q], count: int
) -> QuerySet[Recipient]:
    """Selects the first `count` rows for each identity, in no order."""
    # Each is wrapped, since SQLite allows no LIMIT in a part of a union.
    parts = [
        Recipient.objects.filter(id__in=ordered.filter(identity).values("id")[:count])
        for identity in identities
    ]
    if len(parts) <= 1:
        return parts[0] if parts else Recipient.objects.none()
    # With an OR in place of the union, PostgreSQL would read the whole table.
    first, *others = (part.values("id") for part in parts)
    return Recipient.objects.filter(id__in=first.union(*others, all=True))


def without_revoked(recipients: list[Recipient]) -> list[Recipient]:
    revoked = revoked_among(recipients)
    return [recipient for recipient in recipients if recipient not in revoked]


def decide_as(
    approver: Approver, wait_id: UUID, decision: object, body: Mapping[str, Json], route: str
) -> tuple[Recipient, Answer]:
    """Casts a person's vote. `body` has their `comment` and `fields`, as they gave them.

    Inside a transaction, the Job stays locked until that ends, and a refusal leaves it usable.
    """
    recipient = approver.find_request(wait_id)
    require_open(recipient)
    if not approver.is_logged_in and read_data(recipient.wait, dict).get("requireLogin"):
        message = "This approval has requireLogin, so only a user who has logged in can decide it."
        raise ForbiddenError("login_required", message)
    decision = checked_decision(recipient.wait, decision)
    answer = read_answer(recipient.wait, decision, body)
    decide(recipient, decision, answer, route)
    return recipient, answer


def decide(recipient: Recipient, decision: str, answer: Answer, route: str) -> None:
    """Casts the vote of a request that `Approver.find_request` gave, with a checked answer."""
    wait = recipient.wait
    with recording_refusals():
        spend(wait.workspace, wait.mode, Spender.ANSWER, job_ids=[wait.job_id])
    voting_kind(wait).confirm(recipient)
    person, comment, fields = recipient.person, answer.comment, answer.fields
    try:
        answer_and_advance(
            wait, lambda tx, wait: cast_vote(tx, wait, person, decision, route, comment, fields)
        )
    except WaitEndedError:
        raise _too_late(recipient) from None
    except MayNotAnswerError as error:
        if error.code in ("excluded", "revoked"):
            raise ForbiddenError(error.code, gettext("You may no longer decide this.")) from None
        raise _too_late(recipient) from None


def require_open(recipient: Recipient) -> None:
    if not (recipient.may_answer and is_answerable(recipient.wait_id)):
        raise _too_late(recipient)


def _too_late(recipient: Recipient) -> EzFlowError:
    recipient = Recipient.objects.select_related("wait").get(id=recipient.id)
    wait = recipient.wait
    if vote := recipient.answered_at and wait.votes.get(person=str(recipient), user=recipient.user):
        causes: dict[str, str] = {
            Decision.APPROVE: gettext("You had already approved it."),
            Decision.REJECT: gettext("You had already rejected it."),
        }
        cause = causes.get(vote.decision, gettext("You had already answered it."))
        return ConflictError("already_answered", cause)
    if recipient.replaced_by:
        cause = gettext("It had been reassigned to %(person)s.", person=recipient.replaced_by)
        return ConflictError("reassigned", cause)
    if not recipient.may_answer and not wait.already_executed:
        if recipient.delegator_id:
            return ForbiddenError("revoked", gettext("You may no longer decide this."))
        return ConflictError("already_answered", _ENDINGS[Outcome.ANSWERED])
    overdue = not wait.already_executed and wait.closes_at <= clock.now()
    outcome = Outcome.TIMED_OUT if overdue else wait.outcome
    return ConflictError("wait_ended", _ENDINGS.get(outcome, gettext("It had been withdrawn.")))
