"""Reads Jobs and approvals for the Python API, with a fixed number of queries for a page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

from django.db.models import F, Q, QuerySet, prefetch_related_objects

from approvals import models as approvals
from approvals.asks.answers import show_ask
from approvals.kinds import VotingWait, voting_kind
from approvals.requests import Approver, OpenRequests, without_revoked
from ezflow.results import (
    Approval,
    Ask,
    Detail,
    Job,
    JobError,
    JobResponse,
    JobStatus,
    Option,
    Results,
    Vote,
)
from waits.ending import answerable
from waits.kinds import names_of_kinds
from waits.links.recipient_link import without_control_characters
from waits.models import CommWaitPool, Recipient
from workflows import models
from workflows.definition.steps import Mode
from workflows.definition.values import Json
from workflows.models.origins import origin_is
from workflows.models.subjects import load_subjects, subject_key
from workflows.redaction import Redaction
from workflows.redaction.job_output import shown_output
from workflows.workspaces.models import Workspace


@dataclass(frozen=True)
class _Sorted:
    """A queryset in the order of one column, such as "-created_at", and then of its ids."""

    queryset: QuerySet[Any]
    order: str

    def rows(self, part: slice, after: Any = None) -> list[Any]:
        rows = self.queryset.order_by(self.order, "-id" if self.order[0] == "-" else "id")
        return list(rows.filter(_following(after, self.order))[part])

    def count(self) -> int:
        return self.queryset.count()


@dataclass(frozen=True)
class _Requests:
    requests: OpenRequests

    def rows(self, part: slice, after: Recipient | None = None) -> list[Recipient]:
        return self.requests.filter(_following(after, "open_until")).rows(part)

    def count(self) -> int:
        return self.requests.count_all()


def _following(row: Any, order: str) -> Q:
    if row is None:
        return Q()
    column = order.removeprefix("-")
    onwards, passed = ("gte", "lte") if column == order else ("lte", "gte")
    value = getattr(row, column)
    return Q(**{f"{column}__{onwards}": value}) & ~Q(**{column: value, f"id__{passed}": row.id})


def list_jobs(jobs: QuerySet[models.Job]) -> Results[Job]:
    return Results(_Sorted(jobs.select_related("origin_row"), "-created_at"), describe_jobs)


def describe_jobs(jobs: Sequence[models.Job]) -> list[Job]:
    prefetch_related_objects(jobs, "workflow", "given")
    completed = [job for job in jobs if job.status == "COMPLETED" and job.definition.output]
    prefetch_related_objects(completed, "output_row")
    prefetch_related_objects([job for job in jobs if job.response_step_id], "response_step")
    waiting_at = defaultdict(list)
    waiting = [job.id for job in jobs if job.finished_at is None]
    waits = CommWaitPool.objects.filter(job_id__in=waiting, already_executed=False)
    for job_id, node_id in waits.values_list("job_id", "node_id"):
        waiting_at[job_id].append(node_id)
    votes = defaultdict(list)
    cast_in_jobs = approvals.Vote.objects.filter(wait__job__in=jobs).annotate(job=F("wait__job"))
    for vote in cast_in_jobs.order_by("decided_at", "wait__created_at", "position", "id"):
        votes[vote.job].append(describe_vote(vote))
    subjects = load_subjects(job.origin for job in jobs)
    return [
        describe_job(job, _input_of(job), subject, sorted(waiting_at[job.id]), votes[job.id])
        for job, subject in zip(jobs, subjects, strict=True)
    ]


def _input_of(job: models.Job) -> Json:
    """Return a Job's input. If another Job gave it, that one's secrets are hidden."""
    given = job.start["input"]
    is_handed_on = job.parent_id or job.started_by == "onAbort"
    return Redaction.of(job).hide_secrets(given) if is_handed_on else given


def describe_job(
    job: models.Job, input: Json, subject: object, waiting_at: list[str], votes: Sequence[Vote] = ()
) -> Job:
    error = None
    if job.error_code:
        message = Redaction.of(job).hide(job.error_message) or ""
        error = JobError(job.error_code, message, job.error_node or None)
    redaction = Redaction.of(job)
    response = redaction.response(redaction.hide_secrets)
    return Job(
        id=job.id,
        workflow=job.workflow.slug,
        status=cast(JobStatus, str(job.status)),
        input=input,
        output=shown_output(job, redaction.hide_secrets),
        response=response and JobResponse(**response),
        error=error,
        waiting_at=waiting_at,
        votes=list(votes),
        subject=subject,
        requester=job.origin.requester or None,
        parent_id=job.parent_id,
        session=job.session,
        tracking_id=job.tracking_id,
        mode=cast(Mode, job.mode),
        workspace_id=job.workspace_id,
        scheduled_at=job.scheduled_at,
        created_at=job.created_at,
        finished_at=job.finished_at,
    )


def describe_ask(job: models.Job) -> Ask:
    shown = show_ask(job)
    decided_at, error = shown["decidedAt"], shown["error"]
    return Ask(
        id=job.id,
        status=shown["status"],
        approved=shown["approved"],
        decision=shown["decision"],
        respondent=shown["respondent"],
        comment=shown["comment"],
        fields=shown["fields"] or {},
        decided_at=datetime.fromisoformat(decided_at) if decided_at else None,
        error=JobError(error["code"], error["message"], job.error_node or None) if error else None,
    )


def list_approvals_of(approver: Approver, subject: object = None) -> Results[Approval]:
    requests = approver.open_requests()
    if subject is not None:
        requests = requests.filter(origin_is("subject", subject_key(subject), job="wait__job__"))
    return Results(
        _Requests(requests),
        lambda rows: describe_approvals([r.wait for r in without_revoked(rows)]),
    )


def list_approvals_about(subject: object, workspace: Workspace, mode: str) -> Results[Approval]:
    waits = answerable().filter(
        origin_is("subject", subject_key(subject), job="job__"),
        workspace=workspace,
        mode=mode,
        kind__in=names_of_kinds(VotingWait),
    )
    return Results(
        _Sorted(waits.select_related("job__origin_row"), "closes_at"), describe_approvals
    )


def describe_approvals(waits: Sequence[CommWaitPool]) -> list[Approval]:
    prefetch_related_objects(waits, "workflow")
    votes = defaultdict(list)
    for vote in approvals.Vote.objects.filter(wait__in=waits).order_by("position"):
        votes[vote.wait_id].append(describe_vote(vote))
    subjects = load_subjects(wait.job.origin for wait in waits)
    return [
        _describe_approval(wait, subject, votes[wait.id])
        for wait, subject in zip(waits, subjects, strict=True)
    ]


def _describe_approval(wait: CommWaitPool, subject: object, votes: list[Vote]) -> Approval:
    shown, clean = voting_kind(wait).shown(wait), without_control_characters
    return Approval(
        id=wait.id,
        job_id=wait.job_id,
        workflow=wait.workflow.slug,
        node_id=wait.node_id,
        message=clean(shown["message"]),
        details=[
            Detail(clean(row.get("label", "")), clean(row["value"])) for row in shown["details"]
        ],
        fields=_with_agreed_values(shown["fields"], votes),
        options=[Option(each["id"], clean(each["label"])) for each in shown.get("options", ())],
        attachments=shown.get("attachments", []),
        votes=votes,
        deadline=wait.closes_at,
        subject=subject,
        requester=wait.job.origin.requester or None,
    )


def _with_agreed_values(fields: list[dict[str, Json]], votes: list[Vote]) -> list[dict[str, Json]]:
    """Mark the fields read-only once someone has approved, with their values as defaults."""
    if not votes:
        return fields
    return [each | {"default": votes[0].fields[each["name"]], "readOnly": True} for each in fields]


def describe_vote(vote: approvals.Vote) -> Vote:
    return Vote(
        person=vote.person,
        decision=vote.decision,
        comment=vote.comment or "",
        fields=vote.fields or {},
        route=vote.route,
        decided_at=vote.decided_at,
        on_behalf_of=vote.on_behalf_of or None,
    )
