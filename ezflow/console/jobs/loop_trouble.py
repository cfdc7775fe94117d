"""What has gone wrong inside a Job's loops, which neither its status nor its first page shows."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import urlencode

from django.db.models import Q, QuerySet
from django.template.defaultfilters import pluralize

from ezflow.console.graph import Progress
from ezflow.console.jobs.data import words
from ezflow.console.jobs.diagnosis import last_failure
from ezflow.console.jobs.selection import dotted
from waits.models import CommWaitPool
from workflows.models import Effect, Job, Step
from workflows.redaction import Redaction


class Trouble(NamedTuple):
    text: str
    # Links within the Job's page, by their labels.
    links: dict[str, str]


def trouble_in_loops(job: Job, progress: Mapping[str, Progress]) -> Iterator[Trouble]:
    redaction = Redaction.of(job)
    failed = job.steps.filter(status=Step.Status.FAILED).exclude(index=())
    failed = failed.defer("sealed_input", "sealed_output").order_by("-finished_at", "position")
    inside = filter(job.definition.enclosing, progress)
    count = sum(progress[id].counts.get(Step.Status.FAILED, 0) for id in inside)
    if count and (step := failed.first()):
        why = words(lambda: redaction.hide_in_error(step.error)["message"])
        what = f"{count:,} {pluralize(count, 'step in a loop has,steps in loops have')} failed."
        yield _trouble(what, step, why, count, Step.Status.FAILED)
    calls = _calls_being_retried(job)
    if not job.finished_at and (call := calls.first()):
        count = calls.count()
        why = redaction.hide(" ".join(last_failure(job, call)))
        what = (
            f"{count:,} {pluralize(count, 'call in a loop is,calls in loops are')} being retried."
        )
        yield _trouble(what, call, why, count, Step.Status.RUNNING)


def _calls_being_retried(job: Job) -> QuerySet[Effect]:
    """Leave out the mail and the calls of waits, since a wait shows its own."""
    waits = CommWaitPool.objects.filter(job=job, already_executed=False)
    calls = Effect.objects.filter(Q(attempt__gt=0) | Q(refusals__gt=0), job=job, claim=None)
    calls = calls.filter(outlives_step=False).exclude(step_id__in=waits.values("step_id"))
    return calls.exclude(index=()).defer("sealed_request").order_by("-attempt", "id")


def _trouble(what: str, one: Step | Effect, why: str, count: int, status: str) -> Trouble:
    item = dotted(one.index)
    links = {f"Show item {item}": f"?{urlencode({'item': item})}"}
    if count > 1:
        links[f"Show the {status} steps"] = f"?status={status}#timeline"
    which = "One is" if count > 1 else "It is"
    return Trouble(f"{what} {which} “{one.node_id}”, item {item}. {why}", links)
