"""The panel that shows a subject's Jobs and approvals inside a host's own page.

Its forms post to the inbox's page for the request, which leads back to the host's page.
"""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.db.models import Prefetch, Q
from django.http import HttpRequest
from django.middleware.csrf import get_token
from django.urls import reverse
from django.utils import timezone

from approvals.attachments import attachments_of, listed, ticket_url
from approvals.forms import inputs_for
from approvals.inbox.rows import names_in, row_for
from approvals.kinds import VotingWait
from approvals.models import Vote
from approvals.requests import Approver, without_revoked
from waits.ending import Outcome
from waits.kinds import names_of_kinds
from waits.links.recipient_link import without_control_characters
from waits.models import CommWaitPool, Recipient
from waits.recipients.readable_names import readable_names
from waits.web.acts_once import TOKEN_FIELD
from workflows.db import clock
from workflows.engine import filter_by_origin
from workflows.models import Job
from workflows.models.catalog import name_for_recipients
from workflows.redaction import Redaction
from workflows.translation import gettext, localized
from workflows.workspaces.access import workspaces_of
from workflows.workspaces.look import Look
from workflows.workspaces.models import Mode, Workspace

# Beyond these it shows the newest, and says so.
MAX_JOBS = 10
MAX_APPROVALS = 50
_MAX_NAMED = 5

_JOB_STATES: dict[str, str] = {
    Job.Status.QUEUED: gettext("In progress"),
    Job.Status.RUNNING: gettext("In progress"),
    Job.Status.WAITING: gettext("Waiting"),
    Job.Status.COMPLETED: gettext("Completed"),
    Job.Status.FAILED: gettext("Failed"),
    Job.Status.CANCELLED: gettext("Cancelled"),
}
_APPROVAL_STATES: dict[str, str] = {
    "open": gettext("Waiting for a decision"),
    "approve": gettext("Approved"),
    "reject": gettext("Rejected"),
    Outcome.ANSWERED: gettext("Answered"),
    Outcome.TIMED_OUT: gettext("Not decided in time"),
    Outcome.FAILED: gettext("Failed"),
    Outcome.WITHDRAWN: gettext("Withdrawn"),
}


def render_panel(
    request: HttpRequest, subject: object, workspace: Workspace, mode: str, *, show_all: bool
) -> str:
    """Renders what the request's user may see of the subject's Jobs, which may be nothing.

    A Job's requester and approvers see how it stands and its votes. What an approval asks is only
    for those whom it asks, for the workspace's operators and, with `show_all`, for everyone.
    """
    user = request.user
    approver = Approver.of(user, workspace, mode)
    sees_all = show_all or workspaces_of(user).filter(id=workspace.id).exists()
    jobs = filter_by_origin(
        Job.objects.filter(workspace=workspace, mode=mode), workspace.id, subject=subject
    )
    theirs = approver.requests().filter(wait__job__in=jobs, replaced_by="")
    if not sees_all:
        if not (user.is_authenticated and user.is_active):
            return ""
        requested = filter_by_origin(jobs, workspace.id, requester=user)
        jobs = jobs.filter(Q(id__in=requested) | Q(id__in=theirs.values("wait__job_id")))
    found = list(jobs.select_related("workflow").order_by("-created_at", "-id")[: MAX_JOBS + 1])
    if not found:
        return ""
    shown = {job.id: job for job in found[:MAX_JOBS]}
    waits = _approvals_in(shown, workspace)
    asked = without_revoked(list(theirs.filter(wait__in=waits).order_by("may_answer")))
    requests = {r.wait_id: r for r in asked}
    voters = names_in(vote for wait in waits for vote in wait.votes.all())
    names = readable_names(chain(voters, *(_awaited(wait)[:_MAX_NAMED] for wait in waits)))
    rows = defaultdict(list)
    for wait in reversed(waits[:MAX_APPROVALS]):
        rows[wait.job_id].append(_describe(request, wait, requests.get(wait.id), names, sees_all))
    latest = next((row for job in shown for row in reversed(rows[job]) if "look" in row), None)
    look = latest["look"] if latest else Look.of(workspace)
    once = {"token_field": TOKEN_FIELD, "token": secrets.token_hex(32)}
    for row in chain.from_iterable(rows.values()):
        row["html"] = look.render("ezflow/panel/approval.html", row | once)
    context = {
        "jobs": [_describe_job(job, rows[job.id]) for job in shown.values()],
        "has_more": len(found) > MAX_JOBS or len(waits) > MAX_APPROVALS,
    }
    return look.render("ezflow/panel/panel.html", context)


def _approvals_in(jobs: dict[UUID, Job], workspace: Workspace) -> list[CommWaitPool]:
    """Reads the Jobs' approvals: the open ones first, and then the newest."""
    waits = list(
        CommWaitPool.objects.filter(job_id__in=jobs, kind__in=names_of_kinds(VotingWait))
        .prefetch_related(
            Prefetch("votes", Vote.objects.order_by("position")),
            Prefetch("recipients", Recipient.objects.order_by("address", "account")),
        )
        .order_by("already_executed", "-created_at", "-ended_at", "-id")[: MAX_APPROVALS + 1]
    )
    for wait in waits:
        wait.job, wait.workspace = jobs[wait.job_id], workspace
    return waits


def _describe_job(job: Job, approvals: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {
        "name": name_for_recipients(without_control_characters(job.definition.name)),
        "status": job.status.lower(),
        "state": _JOB_STATES[job.status],
        "started": localized(timezone.localtime(job.created_at)),
        "is_test": job.mode == Mode.TEST,
        "approvals": approvals,
    }


def _awaited(wait: CommWaitPool) -> list[str]:
    return [str(recipient) for recipient in wait.recipients.all() if recipient.may_answer]


def _describe(
    request: HttpRequest,
    wait: CommWaitPool,
    recipient: Recipient | None,
    names: dict[str, str],
    sees_all: bool,
) -> dict[str, Any]:
    votes = list(wait.votes.all())
    viewer = recipient or Recipient()
    viewer.wait = wait
    row, status = row_for(viewer, votes, names), _status(wait, votes)
    awaited = _awaited(wait) if status == "open" else []
    named = ", ".join(names[name] for name in awaited[:_MAX_NAMED])
    described: dict[str, Any] = {
        "status": status,
        "state": _APPROVAL_STATES[status],
        "awaited": named + (", …" if awaited[_MAX_NAMED:] else ""),
    }
    if "unreadable" in row:
        return described
    described |= {name: row[name] for name in ("votes", "deadline", "look")}
    url_of = partial(ticket_url, request, wait)
    if recipient is None:
        if sees_all:
            hide = Redaction.of(wait.job).hide
            described |= {name: hide(row[name]) for name in ("message", "details")}
            not_secret = [value for value in attachments_of(wait) if hide(value) == value]
            described["attachments"] = listed(not_secret, url_of)
        return described
    if status == "open" and recipient.may_answer:
        url = reverse("ezflow-inbox-request", args=[wait.id])
        described["csrf_token"] = get_token(request)
        described["form_url"] = f"{url}?{urlencode({'next': request.get_full_path()})}"
        described |= {"inputs": inputs_for(wait), "id_prefix": f"ezflow-{wait.id}-"}
    return row | described | {"attachments": listed(attachments_of(wait), url_of)}


def _status(wait: CommWaitPool, votes: Sequence[Vote]) -> str:
    """Returns one of the keys of `_APPROVAL_STATES`."""
    if wait.outcome == Outcome.ANSWERED and votes and votes[-1].decision in ("approve", "reject"):
        return votes[-1].decision
    if wait.already_executed:
        return wait.outcome
    if wait.job.epoch != wait.job.workflow.epoch:
        return Outcome.WITHDRAWN
    return "open" if wait.takes_answers_at(clock.now()) else Outcome.TIMED_OUT
