"""Problems that need an operator. The overview and the list share one query for each kind."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from django.db.models import CharField, F, Max, Prefetch, Q, QuerySet, Value
from django.db.models.functions import Concat
from django.db.models.lookups import Exact
from django.http import HttpResponse

from approvals.history_kinds import ApprovalHistory
from approvals.slack.socket_status import socket_statuses
from ezflow.console.jobs.data import words
from ezflow.console.jobs.history import note_of
from ezflow.console.jobs.queries import favouring_indexes
from ezflow.console.shell import Page, Visit
from ezflow.notifications.deliveries import latest_failure
from ezflow.notifications.subscribers import Subscriber, subscribers_of
from waits.events import message_stages
from waits.models import Event, Recipient
from waits.models.events import UNDELIVERED
from waits.models.links import AWAITED
from waits.recipients.people_wait import asks_by_mail
from waits.recipients.person import Person
from waits.recipients.revocations import find_revocations
from waits.triggers.records import INTENDED_SKIPS, show_firing
from workflows.db import clock
from workflows.engine.effects import find_outages
from workflows.errors import NotFoundError
from workflows.models import FAILURE_ENTRY, STALLED, CleanUp, Firing, HistoryEntry, Job, Workflow
from workflows.models.history_kinds import JobHistory
from workflows.redaction import Redaction
from workflows.workspaces.models import Connection, Mode, Workspace

RECENT = timedelta(days=7)
_LONG_OUTAGE = timedelta(minutes=1)
# Each costs two queries.
_MAX_OUTAGES = 100
# The wait may still be open after these, so no status shows them.
_FAILED_SENDINGS = [JobHistory.REQUEST_FAILED, ApprovalHistory.SLACK_POST_FAILED]


class Problem(NamedTuple):
    at: datetime
    what: str
    job: Job | None
    why: str
    # In place of the Job that one of its triggers could not start.
    workflow: Workflow | None = None
    # In place of the Jobs that it has not been told of.
    subscriber: Subscriber | None = None
    # In place of the Jobs whose clicks can't reach it.
    connection: Connection | None = None


@dataclass
class Problems:
    """The rows of one kind, and how to describe one. Only those that are shown are described."""

    rows: QuerySet[Any, Any] | Sequence[Any]
    describe: Callable[[Any], Problem]

    def __len__(self) -> int:
        return self.rows.count() if isinstance(self.rows, QuerySet) else len(self.rows)

    def __getitem__(self, part: slice) -> list[Problem]:
        return [self.describe(row) for row in self.rows[part]]


def why_failed(job: Job) -> str:
    return words(lambda: Redaction.of(job).hide(job.error_message))


def problem_at_end(job: Job, what: str, why: str) -> Problem:
    return Problem(job.finished_at or job.created_at, what, job, why)


def _job(path: str) -> Any:
    return Prefetch(path, Job.objects.select_related("workflow"))


def _in_workspace(column: str, workspace: Workspace) -> Any:
    """Build a condition that no index serves, or the planner may read all the workspace's Jobs."""
    return Exact(F(column) + 0, workspace.id)


def _stalled(workspace: Workspace, mode: str) -> Problems:
    jobs = Job.objects.filter(STALLED, _in_workspace("workspace_id", workspace), mode=mode)
    return Problems(
        jobs.order_by("id").prefetch_related("workflow"),
        lambda job: Problem(job.created_at, "Stalled", job, why_failed(job)),
    )


def _unreachable(workspace: Workspace, mode: str) -> Problems:
    """Find one waiting Job for each destination that is down, as one with a mistyped host is."""

    def describe(outage: Any) -> Problem:
        job, node_id = outage.effect.job, outage.effect.node_id
        why = f"“{node_id}” is waiting for {outage.destination}. Is its address right?"
        why = words(partial(Redaction.of(job).hide, why))
        return Problem(outage.since, "Unreachable", job, why)

    since = clock.now() - _LONG_OUTAGE
    return Problems(find_outages(workspace.id, mode, since, _MAX_OUTAGES), describe)


def _clean_ups(workspace: Workspace, mode: str) -> Problems:
    def describe(clean_up: CleanUp) -> Problem:
        if run := clean_up.run:
            return problem_at_end(run, "Clean-up failed", why_failed(run))
        why = f"“{clean_up.slug}” can't start: {clean_up.refusal.replace('_', ' ')}."
        return problem_at_end(clean_up.job, "Clean-up owed", why)

    cannot_start = Q(due_at__isnull=False) & ~Q(refusal="")
    rows = CleanUp.objects.filter(job__workspace=workspace, job__mode=mode)
    rows = rows.filter(cannot_start | Q(run__status=Job.Status.FAILED))
    return Problems(rows.order_by("-id").prefetch_related(_job("job"), _job("run")), describe)


def _failed_triggers(workspace: Workspace, mode: str) -> Problems:
    """Find each trigger's latest skip that its author did not ask for."""
    skips = Firing.objects.filter(
        workspace_id=workspace.id, mode=mode, skip_reason__gt="", last_at__gte=clock.now() - RECENT
    ).exclude(skip_reason__in=INTENDED_SKIPS)

    def describe(row: tuple[Any, str, datetime]) -> Problem:
        workflow_id, trigger, at = row
        own = skips.filter(workflow_id=workflow_id, trigger=trigger, last_at__gte=at)
        skip = own.first()
        reason = show_firing(skip)["reason"] if skip else None
        why = f"“{trigger}” started no Job. {reason['message'] if reason else ''}"
        return Problem(at, "Start skipped", None, why, Workflow.objects.get(id=workflow_id))

    latest = skips.values_list("workflow_id", "trigger").annotate(latest=Max("last_at"))
    return Problems(list(latest.order_by("-latest", "workflow_id", "trigger")), describe)


def _failing_subscribers(workspace: Workspace, mode: str) -> Problems:
    now, found = clock.now(), []
    for subscriber in subscribers_of(workspace, mode):
        if delivery := latest_failure(subscriber, now - RECENT, now - _LONG_OUTAGE):
            why = f"Delivering {delivery.type} to it failed with {delivery.error_code}."
            found.append(Problem(delivery.send_at, "Not notified", None, why, None, subscriber))
    return Problems(found, lambda problem: problem)


def revoked_recipients(
    workspace_id: int, silent: QuerySet[Recipient]
) -> tuple[QuerySet[Recipient], Callable[[Recipient], str]]:
    """Select those who have lost the right to answer, with a function that says why one has."""
    silent, people = silent.filter(delegator_id=None), defaultdict(set)
    asked = silent.values_list("wait__kind", "address", "user", "is_host_user", "groups")
    for kind, address, user, is_host, groups in asked.order_by().distinct():
        people[kind].add(Person(address, "", "", user, is_host, tuple(groups or ())))
    revoked = {
        kind: find_revocations(workspace_id, theirs, by_mail=asks_by_mail(kind))
        for kind, theirs in people.items()
    }
    alike = defaultdict(list)
    for kind, causes in revoked.items():
        for person in causes:
            alike[kind, person.is_host_user, person.groups].append(person)
    condition = Q(pk__in=[])
    for (kind, is_host, groups), some in alike.items():
        condition |= Q(
            Q(groups=list(groups)) if groups else Q(groups__isnull=True),
            wait__kind=kind,
            is_host_user=is_host,
            address__in={person.address for person in some},
            identity__in={f"{person.address} {person.user}" for person in some},
        )

    def explain(row: Recipient) -> str:
        return revoked[row.wait.kind][replace(row.person, account="")].explain(row)

    identity = Concat("address", Value(" "), "user", output_field=CharField())
    return silent.alias(identity=identity).filter(condition), explain


def _suspect_addresses(workspace: Workspace) -> set[str]:
    """Find who may have lost the right to answer, without joining every open wait."""
    workflows = Workflow.objects.filter(workspace=workspace).values_list("id", flat=True)
    awaited = Recipient.objects.filter(AWAITED, workflow_id__in=list(workflows))
    with favouring_indexes():
        asked = list(awaited.values_list("address", "user", "is_host_user", "groups").distinct())
    people = [
        Person(address, "", "", user, is_host, tuple(groups or ()))
        for address, user, is_host, groups in asked
    ]
    return {person.address for person in find_revocations(workspace.id, people, by_mail=True)}


def _lacking_someone(workspace: Workspace, mode: str) -> Problems:
    """Find the people whom an open wait asks, and who have lost the right to answer."""
    silent = Recipient.objects.filter(
        address__in=_suspect_addresses(workspace),
        wait__workspace_id=workspace.id,
        wait__mode=mode,
        wait__already_executed__in=[False],
        may_answer=True,
    )
    found, explain = revoked_recipients(workspace.id, silent)

    def describe(row: Recipient) -> Problem:
        why = f"{explain(row)} Reassign “{row.wait.node_id}”."
        return Problem(row.asked_at, "Lacks someone", row.wait.job, why)

    found = found.order_by("wait__closes_at", "id")
    return Problems(found.select_related("wait").prefetch_related(_job("wait__job")), describe)


def _undelivered_requests(workspace: Workspace, mode: str) -> Problems:
    def describe(recipient: Recipient) -> Problem:
        why = f"{recipient}: {words(lambda: recipient.error)}"
        return Problem(recipient.asked_at, "Not delivered", recipient.wait.job, why)

    recipients = Recipient.objects.filter(
        wait__workspace=workspace,
        wait__mode=mode,
        delivery=Recipient.Delivery.FAILED,
        asked_at__gte=clock.now() - RECENT,
        replaced_by="",
    )
    recipients = recipients.select_related("wait").prefetch_related(_job("wait__job"))
    return Problems(recipients.order_by("-asked_at", "id"), describe)


def _undelivered_messages(workspace: Workspace, mode: str) -> Problems:
    def describe(event: Event) -> Problem:
        why = words(lambda: message_stages.failure_reason(event))
        return Problem(event.received_at, f"Message {event.name}", event.job, why)

    events = Event.objects.filter(
        UNDELIVERED, workspace=workspace, mode=mode, received_at__gte=clock.now() - RECENT
    )
    return Problems(events.order_by("-received_at", "id").prefetch_related(_job("job")), describe)


def _failed_sendings(workspace: Workspace, mode: str) -> Problems:
    entries = HistoryEntry.objects.filter(
        FAILURE_ENTRY, kind__in=_FAILED_SENDINGS, at__gte=clock.now() - RECENT
    )
    entries = entries.filter(_in_workspace("job__workspace_id", workspace), job__mode=mode)
    return Problems(
        entries.order_by("-at", "id").prefetch_related(_job("job")),
        lambda entry: Problem(entry.at, "Not delivered", entry.job, note_of(entry).text),
    )


def _sockets_down(workspace: Workspace, mode: str) -> Problems:
    statuses = socket_statuses(workspace=workspace, mode=mode)

    def describe(connection: Connection) -> Problem:
        state, error, since = statuses[connection]
        return Problem(since, f"Socket {state}", None, error, connection=connection)

    failing = [connection for connection, status in statuses.items() if status.error]
    return Problems(sorted(failing, key=lambda connection: connection.name), describe)


class ProblemKind(NamedTuple):
    title: str
    find: Callable[[Workspace, str], Problems]


KINDS = {
    "stalled": ProblemKind("Stalled Jobs", _stalled),
    "unreachable": ProblemKind("Destinations that are down", _unreachable),
    "sockets": ProblemKind("Slack connections that get no clicks", _sockets_down),
    "clean-ups": ProblemKind("Clean-ups that failed or can't start", _clean_ups),
    "triggers": ProblemKind("Triggers that skipped a start this week", _failed_triggers),
    "subscribers": ProblemKind("Failing subscribers", _failing_subscribers),
    "people": ProblemKind("People who can no longer answer", _lacking_someone),
    "requests": ProblemKind("Undelivered requests this week", _undelivered_requests),
    "messages": ProblemKind("Undelivered messages this week", _undelivered_messages),
    "calls": ProblemKind("Failed callback requests and Slack posts this week", _failed_sendings),
}


def mode_of(visit: Visit) -> str:
    return Mode.TEST if visit.request.GET.get("mode") == Mode.TEST else Mode.LIVE


def list_problems(visit: Visit) -> HttpResponse:
    name, mode = visit.request.GET.get("kind", "stalled"), mode_of(visit)
    if name not in KINDS:
        raise NotFoundError("kind_not_found", f"There is no kind of problem {name[:40]!r}.")
    found: Any = KINDS[name].find(visit.workspace, mode)
    context = {"title": KINDS[name].title, "mode": mode, "page": visit.paginate(found)}
    return visit.render("jobs/problem_list.html", context)


PAGES = [Page("problems/", list_problems, "problems")]
