"""Finds the Jobs that idempotency keys have started before."""

from collections.abc import Collection

from django.db.models import prefetch_related_objects

from workflows.db.statements import InIds, Param, Statement
from workflows.errors import ConflictError, MismatchError
from workflows.models import Job, UsedIdempotencyKey, Workflow

_ERASED = Statement(
    UsedIdempotencyKey.objects.filter(
        InIds("digest", "digests"), workflow_id=Param("workflow"), mode=Param("mode")
    )
)


class UsedKeys:
    """What some keys of one workflow have started, read in a few queries however many they are."""

    def __init__(self, workflow: Workflow, mode: str, digests: Collection[str]) -> None:
        self._jobs: dict[str, Job] = {}
        self._erased: dict[str, UsedIdempotencyKey] = {}
        if not digests:
            return
        with_keys = Job.objects.exclude(idempotency_digest="")
        jobs = list(with_keys.filter(workflow=workflow, mode=mode, idempotency_digest__in=digests))
        prefetch_related_objects(jobs, "given")
        prefetch_related_objects([job for job in jobs if job.has_origin], "origin_row")
        for job in jobs:
            job.workflow = workflow
            self._jobs[job.idempotency_digest] = job
        # Asked second: a Job that is erased meanwhile leaves this row in the same commit.
        if unknown := [digest for digest in digests if digest not in self._jobs]:
            erased = _ERASED.objects(workflow=workflow.id, mode=mode, digests=unknown)
            self._erased = {used.digest: used for used in erased}

    def earlier_job(self, job: Job) -> Job | None:
        """Returns the Job of which this unsaved one is a repeat, if there is one."""
        if used := self._erased.get(job.idempotency_digest):
            message = (
                f"This idempotency key started Job {used.job_id}, which has since been erased. "
                "Nothing was started. To run the workflow again, use another key."
            )
            raise ConflictError("job_erased", message, jobId=str(used.job_id))
        earlier = self._jobs.get(job.idempotency_digest)
        if earlier and (difference := difference_between(earlier, job)):
            message = f"This idempotency key started Job {earlier.id}, with {difference}."
            raise MismatchError("idempotency_key_reused", message, jobId=str(earlier.id))
        return earlier


def difference_between(first: Job, second: Job) -> str | None:
    """Says how two starts differ as they were sent, before either got any default."""
    if first.given.as_sent != second.given.as_sent or _session(first) != _session(second):
        return "a different body"
    return None if first.origin.is_same(second.origin) else "a different subject or requester"


def _session(job: Job) -> str | None:
    return None if job.session == str(job.tracking_id) else job.session
