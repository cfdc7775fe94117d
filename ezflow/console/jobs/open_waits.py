"""A Job's open waits: who was asked, what reached them, and what happens if nothing comes."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import cast

from django.db.models import Q, QuerySet

from approvals.kinds import VotingWait, pending_escalation, rules_of
from approvals.models import SlackPost, Vote
from ezflow.console.jobs.data import readable, words
from ezflow.console.jobs.history import Note, note_of
from ezflow.console.jobs.selection import Selection
from ezflow.console.jobs.wait_order import trouble_first
from waits.events import message_stages
from waits.events.matchers import MATCHERS
from waits.history_kinds import WaitHistory
from waits.kinds import wait_kind
from waits.models import CommWaitPool, Event, Message, Recipient
from waits.nodes.wait_data import CallbackData, SessionData
from waits.recipients.people_wait import PeopleWait, revoked_among
from waits.stored_data import read_data
from workflows.definition.values import Json
from workflows.models import Job

MAX_WAITS = 5
MAX_IGNORED = 10
_MAX_EVENTS_READ = 200


@dataclass
class Asked:
    recipient: Recipient
    # Blank unless they are asked by mail.
    delivery: str
    error: str
    decision: str
    comment: str
    # Why they have lost the right to answer, or blank. A vote that they had cast still counts.
    revoked: str = ""


@dataclass
class Sent:
    message: Message
    # What its provider has reported, such as "delivered", each with its reason if it has one.
    stages: dict[str, str]


@dataclass
class OpenWait:
    wait: CommWaitPool
    # Of the shape that its kind stores, in `waits.nodes.wait_data`. Empty if it can't be decrypted.
    data: dict[str, Json]
    asked: list[Asked] = field(default_factory=list)
    sent: list[Sent] = field(default_factory=list)
    is_posted_in_slack: bool = False
    ignored: list[Note] = field(default_factory=list)

    @property
    def silent(self) -> list[Asked]:
        return [asked for asked in self.asked if asked.recipient.may_answer]

    @property
    def awaited(self) -> list[Asked]:
        """Those who have yet to answer, and still may."""
        return [asked for asked in self.silent if not asked.revoked]

    @property
    def can_resend(self) -> bool:
        kind = wait_kind(self.wait.kind)
        if not isinstance(kind, PeopleWait):
            return False
        return bool(self.awaited or (self.data and kind.is_open_to_all(self.wait)))

    @property
    def lacks_people(self) -> bool:
        """Whether revocations and refused mail have left too few people to decide it."""
        kind = wait_kind(self.wait.kind)
        able = [asked for asked in self.awaited if asked.delivery != Recipient.Delivery.FAILED]
        if not self.data or len(able) == len(self.silent):
            return False
        if isinstance(kind, PeopleWait) and kind.is_open_to_all(self.wait):
            return False
        if not isinstance(kind, VotingWait):
            return not able
        reserves = pending_escalation(self.wait, (asked.recipient for asked in self.asked))
        seats = {asked.recipient.seat for asked in able}
        needed = rules_of(self.wait).needed_after(self.approvals)
        return self.approvals + len(seats) + len(reserves) < needed

    @property
    def takes_events(self) -> bool:
        return self.wait.kind in MATCHERS

    @property
    def approvals(self) -> int:
        return sum(asked.decision == "approve" for asked in self.asked)

    @property
    def message_ids(self) -> Collection[str]:
        return {self.wait.correlation_id, *cast(SessionData, self.data).get("messages", ())} - {""}

    @property
    def actions(self) -> list[str]:
        return cast(SessionData, self.data).get("actions", [])

    @property
    def quorum(self) -> int | None:
        is_approval = isinstance(wait_kind(self.wait.kind), VotingWait)
        return rules_of(self.wait).quorum if is_approval and self.data else None

    @property
    def request_error(self) -> str | None:
        request = cast(CallbackData, self.data).get("request")
        return request["error"] if request else None

    @property
    def at_deadline(self) -> str:
        return "the step fails (delivery_failed)" if self.lacks_people else at_deadline(self.wait)


def at_deadline(wait: CommWaitPool) -> str:
    """Say what happens at the deadline, in words that follow "Then"."""
    ending = readable(lambda: vars(wait_kind(wait.kind).at_deadline(wait)))
    if ending is None:
        return "its timeout runs"
    if "code" in ending:
        return f"the step fails ({ending['code']})"
    edges = wait.job.definition.graph_of(wait.node_id).outgoing[wait.node_id]
    targets = dict.fromkeys(f"“{edge.target}”" for edge in edges if edge.label in ending["labels"])
    return f"it goes on to {' and '.join(targets)}" if targets else "this branch ends"


def open_waits_of(job: Job, selection: Selection) -> list[OpenWait]:
    """Load the Job's first few open waits."""
    return describe_waits(job, order_open_waits(job, selection)[:MAX_WAITS])


def select_open_waits(job: Job, selection: Selection) -> QuerySet[CommWaitPool]:
    rows = CommWaitPool.objects.filter(selection.in_item, job=job, already_executed=False)
    return rows.filter(node_id=selection.node) if selection.node else rows


def order_open_waits(job: Job, selection: Selection) -> QuerySet[CommWaitPool]:
    rows = select_open_waits(job, selection)
    has_several = rows[:2].count() > 1
    return trouble_first(job, rows) if has_several else rows.order_by("id")


def describe_waits(job: Job, rows: QuerySet[CommWaitPool]) -> list[OpenWait]:
    """Load a few of the Job's open waits, with as many queries for several as for one."""
    waits = [_open_wait(job, wait) for wait in rows.prefetch_related("recipients", "votes")]
    posts = SlackPost.objects.filter(question_id__in=[each.wait.id for each in waits])
    posted = set(posts.values_list("question_id", flat=True))
    for each in waits:
        each.is_posted_in_slack = each.wait.id in posted
    _add_revocations(waits)
    if listening := [wait for wait in waits if wait.takes_events]:
        _add_messages(job, listening)
        _add_ignored_events(job, listening)
    return waits


def _open_wait(job: Job, wait: CommWaitPool) -> OpenWait:
    wait.job = job
    votes = {(vote.person, vote.user): vote for vote in wait.votes.all()}
    recipients = sorted(wait.recipients.all(), key=lambda each: (each.asked_at, str(each)))
    asked = [_asked(wait, each, votes.get((str(each), each.user))) for each in recipients]
    return OpenWait(wait, readable(lambda: read_data(wait, dict), {}), asked)


def _asked(wait: CommWaitPool, recipient: Recipient, vote: Vote | None) -> Asked:
    voted = vote if recipient.answered_at else None
    return Asked(
        recipient,
        delivery=recipient.delivery if wait.communication_type == "email" else "",
        error=words(lambda: recipient.error),
        decision=voted.decision if voted else "",
        comment=words(lambda: voted and voted.comment),
    )


def _add_revocations(waits: list[OpenWait]) -> None:
    current = [asked for wait in waits for asked in wait.asked if not asked.recipient.replaced_by]
    revoked = revoked_among(asked.recipient for asked in current)
    for asked in current:
        if revocation := revoked.get(asked.recipient):
            asked.revoked = revocation.explain(asked.recipient)


def _add_messages(job: Job, waits: list[OpenWait]) -> None:
    ids = {id for wait in waits for id in wait.message_ids}
    sent = {each.id: Sent(each, {}) for each in Message.objects.filter(job=job, id__in=ids)}
    events = Event.objects.filter(job=job, correlation_id__in=sent).order_by("-id")
    for event in reversed(events[:_MAX_EVENTS_READ]):
        sent[event.correlation_id].stages[event.name] = _reason(event)
    for wait in waits:
        wait.sent = [sent[id] for id in sorted(wait.message_ids) if id in sent]


def _reason(event: Event) -> str:
    return words(
        lambda: message_stages.failure_reason(event) or message_stages.machine_reason(event)
    )


def _add_ignored_events(job: Job, waits: list[OpenWait]) -> None:
    """Add to each wait the events that it turned down, and those that no wait wanted."""
    theirs = Q(index__in={wait.wait.index for wait in waits}) | Q(node_id="")
    entries = job.history.filter(theirs, kind=WaitHistory.EVENT).order_by("-id")[:_MAX_EVENTS_READ]
    ignored = [note for note in map(note_of, entries) if note.is_ignored_event]
    for wait in waits:
        places = {(wait.wait.node_id, wait.wait.index), ("", ())}
        wait.ignored = [n for n in ignored if (n.node_id, n.index) in places][:MAX_IGNORED]
