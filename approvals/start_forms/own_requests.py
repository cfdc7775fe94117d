"""What a member sees of the Jobs that they asked for: the state, what they typed, and no more."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet, prefetch_related_objects
from django.utils import timezone

from approvals.kinds import VotingWait
from approvals.models import Decision, Vote
from waits.events.receipts import Verdict
from waits.kinds import names_of_kinds
from waits.links.recipient_link import without_control_characters
from waits.models import CommWaitPool, EventReceipt
from workflows.definition.inputs import InputField, InputValue
from workflows.definition.values import Json, to_text
from workflows.errors import UnreadableError
from workflows.models import ChildRun, Job
from workflows.models.origins import origin_is
from workflows.redaction import Redaction
from workflows.redaction.job_output import shown_output
from workflows.translation import Phrase, gettext, join
from workflows.workspaces.models import Member, Mode

# A Job's `started_by`. Who it was is its requester.
STARTED_BY = "start form"
_MAX_SHOWN_LENGTH = 5000


def own_requests(user: Any) -> QuerySet[Job]:
    """Select the user's requests in the workflows that have, or had, a start form."""
    return Job.objects.filter(
        origin_is("requester_user", str(user.pk)),
        Q(started_by=STARTED_BY) | Q(workflow__has_start_form=True),
        workspace_id__in=Member.objects.filter(user=user).values("workspace_id"),
        mode=Mode.LIVE,
        parent_id=None,
    ).select_related("workflow", "workspace")


def describe_requests(jobs: Sequence[Job]) -> list[dict[str, Any]]:
    prefetch_related_objects(jobs, "given", "output_row")
    approvals, stopped = _approvals_of(jobs), _stopped_among(jobs)
    return [
        {
            "id": job.id,
            "workflow": job.workflow.name,
            "workspace": job.workspace.name,
            "sent_at": timezone.localtime(job.created_at),
            "state": _state(job, approvals[job.id], job.id in stopped),
            **_data(job),
        }
        for job in jobs
    ]


def _approvals_of(jobs: Sequence[Job]) -> dict[UUID, list[str]]:
    """List how each Job's approvals stand, the latest last: "open", "yes", "no" or "unanswered"."""
    owners = _with_descendants(jobs)
    refusals = Vote.objects.filter(wait=OuterRef("id")).exclude(decision=Decision.APPROVE)
    waits = CommWaitPool.objects.filter(job_id__in=owners, kind__in=names_of_kinds(VotingWait))
    rows = waits.annotate(is_refused=Exists(refusals)).order_by("ended_at", "created_at", "id")
    found, refused_at = defaultdict(list), dict[UUID, datetime]()
    for job_id, outcome, is_refused, asked_at, ended_at in rows.values_list(
        "job_id", "outcome", "is_refused", "created_at", "ended_at"
    ):
        owner = owners[job_id]
        if outcome != CommWaitPool.Outcome.ANSWERED:
            found[owner].append("unanswered" if outcome else "open")
        elif is_refused:
            found[owner].append("no")
            refused_at[owner] = ended_at or asked_at
        # Only an approval that was asked for after a "no" overrules it, and not one beside it.
        elif asked_at >= refused_at.get(owner, asked_at):
            found[owner].append("yes")
    return found


def _stopped_among(jobs: Sequence[Job]) -> set[UUID]:
    """Find the Jobs that a `stopOn` completed, perhaps before all their approvals were asked."""
    stoppable = [job.id for job in jobs if job.finished_at and job.definition.header.stop_on]
    receipts = EventReceipt.objects.filter(job_id__in=stoppable).values_list("job_id", "verdicts")
    return {id for id, verdicts in receipts if Verdict.STOPPED_JOB.name.lower() in verdicts}


def _with_descendants(jobs: Sequence[Job]) -> dict[UUID, UUID]:
    """Map the ids of these Jobs, and of all the children that they wait for, to the Jobs' ids."""
    owners = {job.id: job.id for job in jobs}
    level = list(owners)
    while level:
        runs = ChildRun.objects.filter(parent_id__in=level, awaited=True, child__isnull=False)
        found = {child: owners[parent] for parent, child in runs.values_list("parent", "child")}
        owners |= found
        level = list(found)
    return owners


def _state(job: Job, approvals: list[str], was_stopped: bool) -> Phrase:
    if job.finished_at is None:
        return gettext("Waiting for approval") if "open" in approvals else gettext("In progress")
    if job.status == Job.Status.CANCELLED:
        return gettext("Cancelled")
    answers = [each for each in approvals if each in ("yes", "no")]
    # Before "Failed", since a workflow may end a rejection with FAIL.
    if answers[-1:] == ["no"]:
        return gettext("Not approved")
    if job.status == Job.Status.FAILED:
        return gettext("Failed")
    if approvals[-1:] == ["unanswered"]:
        return gettext("Ended without a decision")
    is_approved = set(approvals) == {"yes"} and not was_stopped
    return gettext("Approved") if is_approved else gettext("Completed")


def _data(job: Job) -> dict[str, Any]:
    """Return the outputs that the author chose to show, and the input if the member typed it."""
    header = job.definition.header
    fields = header.inputs if job.started_by == STARTED_BY else None
    names = header.start_form.show if header.start_form else []
    try:
        given = job.start["input"] if fields else {}
        output = (names and shown_output(job, Redaction.of(job).hide_secrets)) or {}
    except UnreadableError:
        return {}
    typed = [(field.title, _shown(field, given.get(field.name))) for field in fields or ()]
    results = [(_title(name), _shown(None, output.get(name))) for name in names]
    return {
        "typed": [(title, text) for title, text in typed if text],
        "results": [(title, text) for title, text in results if text],
    }


def _title(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


def _shown(field: InputValue | None, value: Json) -> str:
    """Write a value for reading. With no field, it goes by the value's own type."""
    if value is None:
        return ""
    if isinstance(field, InputField) and field.type == "list":
        return join([_shown_item(field, item) for item in value], "\n")
    if field:
        text = value["name"] if field.type == "file" else field.as_shown(value)
    elif isinstance(value, bool):
        text = gettext("Yes") if value else gettext("No")
    else:
        text = value if isinstance(value, str) else to_text(value)
    if isinstance(text, Phrase):
        return text
    return without_control_characters(text[:_MAX_SHOWN_LENGTH])


def _shown_item(field: InputField, item: Json) -> str:
    if not field.members:
        return _shown(field.items, item)
    values = ((member.title, _shown(member, item[member.name])) for member in field.members)
    return join([join(pair, ": ") for pair in values if pair[1]], " · ")
