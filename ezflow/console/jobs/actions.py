"""Cancelling and retrying one Job."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

from django.http import HttpResponse

from ezflow.console.confirming import confirm
from ezflow.console.shell import READ_AND_POST, Page, Visit
from ezflow.templatetags.ezflow_console import exact
from workflows.engine import cancel_job, retry_job, why_not_retriable
from workflows.errors import NotFoundError
from workflows.models import Job, Step


class JobAction(NamedTuple):
    verb: str
    done: str
    # The state that a Job must be in.
    required_state: str
    consequence: str
    act: Callable[..., None]


CANCEL = JobAction(
    "Cancel",
    "Cancelled",
    "unfinished",
    "Open waits are withdrawn, their links stop working, and unsent calls are dropped. "
    "A workflow's onAbort clean-up runs. This can't be undone.",
    cancel_job,
)
RETRY = JobAction(
    "Retry",
    "Retried",
    "failed",
    "The failed step, and the steps withdrawn with it, run again. Completed steps don't. "
    "A call that failed with outcome_unknown may have acted already, so check that first.",
    retry_job,
)


def own_job(visit: Visit, job_id: UUID) -> Job:
    jobs = Job.objects.filter(workspace=visit.workspace, id=job_id)
    jobs = jobs.select_related("workflow", "version")
    if job := jobs.defer("version__document", "version__source").first():
        return job
    raise NotFoundError("job_not_found", f"There is no Job {job_id}.")


def own_step(job: Job, step_id: UUID) -> Step:
    if step := job.steps.filter(id=step_id).first():
        return step
    raise NotFoundError("step_not_found", f"Job {job.id} has no step {step_id}.")


def facts_of(job: Job) -> dict[str, object]:
    """List the facts that tell an operator that they have the right Job."""
    return {"Workflow": job.workflow.name, "Session": job.session, "Mode": job.mode}


def _act_on_job(action: JobAction, visit: Visit, job_id: UUID) -> HttpResponse:
    job = own_job(visit, job_id)
    if action is RETRY and visit.request.method != "POST" and (refusal := why_not_retriable(job)):
        raise refusal

    def act(_: dict[str, Any]) -> str:
        action.act(job, actor=visit.actor)
        return f"{action.done} the Job."

    facts = facts_of(job)
    if job.error_code and job.finished_at:
        # The time tells one failure from the next, so that an old page can't retry a new one.
        facts |= {"Error": job.error_code, "Ended": exact(job.finished_at)}
    return confirm(
        visit,
        title=f"{action.verb} this Job?",
        consequence=action.consequence,
        button=f"{action.verb} the Job",
        back=visit.url("job", job.id),
        act=act,
        facts=facts,
        danger=action is CANCEL,
    )


PAGES = [
    Page("jobs/<uuid:job_id>/cancel/", partial(_act_on_job, CANCEL), "job-cancel", READ_AND_POST),
    Page("jobs/<uuid:job_id>/retry/", partial(_act_on_job, RETRY), "job-retry", READ_AND_POST),
]
