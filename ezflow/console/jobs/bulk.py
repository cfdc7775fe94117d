"""Cancelling or retrying many Jobs: asking first, and then showing how far it has come."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple
from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import Count, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize

from ezflow.console.jobs.actions import CANCEL, RETRY
from ezflow.console.jobs.queries import (
    UNFINISHED_STATUSES,
    JobFilter,
    JobQuery,
    favouring_indexes,
    moment_field,
)
from ezflow.console.shell import READ_AND_POST, Page, Visit
from workflows.db import clock
from workflows.engine import (
    advance_bulk_actions,
    start_bulk_action,
    stop_bulk_action,
    why_not_retriable,
)
from workflows.engine.effects import IN_DOUBT, doubts_before_retry
from workflows.errors import InvalidError, NotFoundError
from workflows.models import BulkAction, BulkItem, Job, Workflow

Kind, Outcome = BulkAction.Kind, BulkItem.Outcome

MAX_TICKED = 500
# A retry's page looks into the history of this many Jobs, and lists this many that are in doubt.
# The worker looks into every Job, and leaves alone one in doubt that was not ticked here.
MAX_EXAMINED = 200
_SESSIONS_SHOWN = 10
_MAX_OTHERS_COUNTED = 10_000
# The Jobs of an earlier action are looked up one by one, so a question reads at most this many.
MAX_ITEMS_READ = 5_000
_LATE_AFTER = timedelta(seconds=30)

_WORDS = {Kind.CANCEL.value: CANCEL, Kind.RETRY.value: RETRY}
_STATUSES: dict[str, tuple[str, ...]] = {
    Kind.CANCEL: UNFINISHED_STATUSES,
    Kind.RETRY: (Job.Status.FAILED,),
}


class _Confirmation(forms.Form):
    shown_at = moment_field()


@dataclass
class _Choice:
    """The ticked Jobs or, if `ids` is None, all that match."""

    query: JobQuery
    ids: list[UUID] | None

    def jobs(self, shown_at: datetime) -> QuerySet[Job]:
        """Select the chosen Jobs, without those that started after the page was shown."""
        if self.ids is not None:
            return Job.objects.filter(workspace=self.query.workspace, id__in=self.ids)
        limit = shown_at + timedelta(microseconds=1)
        before = min(self.query.started_before or limit, limit)
        return replace(self.query, started_before=before).jobs()


class _Doubts(NamedTuple):
    shown: list[tuple[Job, str]]
    not_shown: int


class _Question(NamedTuple):
    title: str
    button: str
    facts: dict[str, str]
    doubts: _Doubts
    not_examined: bool
    # The ticked Jobs that it can act on.
    ids: str = ""


def _ids(texts: list[str]) -> list[UUID]:
    if len(texts) > MAX_TICKED:
        message = f"At most {MAX_TICKED} Jobs can be ticked. Choose all that match instead."
        raise InvalidError("too_many_jobs", message)
    try:
        return [UUID(text) for text in texts]
    except ValueError:
        raise InvalidError("invalid_id", "One of the chosen Jobs has no valid id.") from None


def ask_or_start(kind: str, visit: Visit) -> HttpResponse:
    request = visit.request
    job_filter = JobFilter(visit.workspace, request.GET)
    if not job_filter.is_valid():
        raise InvalidError("invalid_filter", "The filter is not valid. Go back and correct it.")
    is_posted = request.method == "POST"
    ticked = request.POST.get("jobs", "").split() if is_posted else request.GET.getlist("job")
    choice = _Choice(job_filter.query, None if "all" in request.GET else _ids(ticked))
    return (_start if is_posted else _ask)(visit, kind, choice)


def _ask(visit: Visit, kind: str, choice: _Choice) -> HttpResponse:
    now, query = clock.now(), choice.query
    earlier = _own_action(visit, query.action) if query.action else None
    back = visit.url("bulk-action", earlier.id) if earlier else query.url(visit)
    question: _Question | None
    with favouring_indexes():
        if earlier and choice.ids is None and _size_of(earlier, query.outcome) > MAX_ITEMS_READ:
            question = _question_after(earlier, kind, query)
        else:
            question = _question_about(choice, kind, now)
    if question is None:
        messages.warning(visit.request, f"Choose at least one {_WORDS[kind].required_state} Job.")
        return redirect(back)
    context = {
        **question._asdict(),
        "kind": kind,
        "consequence": CANCEL.consequence,
        "back": back,
        "shown_at": now.isoformat(),
        "doubts_url": replace(query, in_doubt=True).url(visit),
    }
    return visit.render("jobs/bulk_confirm.html", context)


def _question_about(choice: _Choice, kind: str, now: datetime) -> _Question | None:
    words, chosen = _WORDS[kind], choice.jobs(now)
    # The second term adds nothing, but lets an index of the unfinished Jobs serve.
    eligible = chosen.filter(status__in=_STATUSES[kind], finished_at__isnull=kind == Kind.CANCEL)
    groups = list(eligible.values_list("workflow_id", "mode").annotate(count=Count("*")))
    if not groups:
        return None
    others = chosen.exclude(status__in=_STATUSES[kind])[: _MAX_OTHERS_COUNTED + 1].count()
    newest = _newest(eligible, MAX_EXAMINED if kind == Kind.RETRY else _SESSIONS_SHOWN)
    doubts = _doubts(eligible, newest) if kind == Kind.RETRY else _Doubts([], 0)
    total = sum(count for _, _, count in groups)
    sessions = ", ".join(job.session for job in newest[:_SESSIONS_SHOWN])
    if total > _SESSIONS_SHOWN:
        sessions += f" and {total - _SESSIONS_SHOWN:,} more"
    workflows = Workflow.objects.filter(id__in={id for id, _, _ in groups}).order_by("slug")
    facts = {
        "Sessions": sessions,
        "Workflows": ", ".join(workflows.values_list("slug", flat=True)),
        "Modes": ", ".join(sorted({mode for _, mode, _ in groups})),
    }
    if others:
        count = f"Over {_MAX_OTHERS_COUNTED:,}" if others > _MAX_OTHERS_COUNTED else f"{others:,}"
        facts["Left alone"] = f"{count} with another status"
    sure = total - len(doubts.shown) - doubts.not_shown
    button = f"{words.verb} {_job_count(sure)}"
    if doubts.shown:
        button = f"{button} and those ticked" if sure else "Retry the ticked Jobs"
    ids = "" if choice.ids is None else " ".join(str(job.id) for job in eligible.only("id"))
    title = f"{words.verb} {_job_count(total)}?"
    return _Question(title, button, facts, doubts, total > MAX_EXAMINED, ids)


def _size_of(action: BulkAction, outcome: str) -> int:
    return action.count_of(Outcome(outcome)) if outcome else action.total


def _question_after(earlier: BulkAction, kind: str, query: JobQuery) -> _Question:
    """Ask about more of an earlier action's Jobs than can be read, by the number that it stored."""
    words, doubts = _WORDS[kind], _Doubts([], 0)
    if kind == Kind.RETRY:
        items = earlier.items.filter(outcome=query.outcome) if query.outcome else earlier.items
        first = items.order_by("outcome", "id").values("job_id")[:MAX_ITEMS_READ]
        failed = replace(query, action=None).jobs().filter(id__in=first, status=Job.Status.FAILED)
        doubts = _Doubts(_doubts(failed, _newest(failed, MAX_EXAMINED)).shown, 0)
    up_to = f"{words.verb} up to {_job_count(_size_of(earlier, query.outcome))}"
    facts = {"Jobs": f"Those chosen from the earlier action that are still {words.required_state}"}
    return _Question(f"{up_to}?", up_to, facts, doubts, not_examined=True)


def _newest(jobs: QuerySet[Job], limit: int) -> list[Job]:
    return list(jobs.order_by("-created_at", "-id").prefetch_related("workflow")[:limit])


def _doubts(failed: QuerySet[Job], newest: list[Job]) -> _Doubts:
    """Find the Jobs in doubt: by the history of the newest, and by the error of all the others."""
    by_error = failed.filter(error_code__in=IN_DOUBT).exclude(id__in=[job.id for job in newest])
    found = doubts_before_retry(newest)
    older = _newest(by_error, MAX_EXAMINED - len(found))
    found |= doubts_before_retry(older)
    shown = [(job, found[job.id].message) for job in [*newest, *older] if job.id in found]
    return _Doubts(shown, by_error.count() - len(older) if len(shown) == MAX_EXAMINED else 0)


def _start(visit: Visit, kind: str, choice: _Choice) -> HttpResponse:
    form, now = _Confirmation(visit.request.POST), clock.now()
    if not form.is_valid() or choice.ids == []:
        raise InvalidError("invalid_form", "Nothing was done. Go back and choose the Jobs again.")
    shown_at = min(form.cleaned_data["shown_at"] or now, now)
    jobs = choice.jobs(shown_at)
    # A ticked Job that has changed since it was shown stays in, so that the report names it.
    if choice.ids is None:
        jobs = jobs.filter(status__in=_STATUSES[kind])
    action = start_bulk_action(
        visit.workspace,
        kind,
        jobs,
        user=visit.request.user,
        actor=visit.actor,
        shown_at=shown_at,
        despite_doubt=_ids(visit.request.POST.getlist("despite_doubt")),
    )
    # So a few Jobs are done when the next page opens, even while the workers are down.
    advance_bulk_actions(action.id)
    return redirect(visit.url("bulk-action", action.id))


def _job_count(count: int) -> str:
    return f"{count:,} Job{pluralize(count)}"


def _own_action(visit: Visit, action_id: UUID) -> BulkAction:
    if action := BulkAction.objects.filter(workspace=visit.workspace, id=action_id).first():
        return action
    raise NotFoundError("bulk_action_not_found", f"There is no bulk action {action_id}.")


def summary_of(action: BulkAction) -> str:
    """Say in one sentence what an action has done so far."""
    done, words = action.count_of(Outcome.DONE), _WORDS[action.kind]
    if done == action.total:
        return f"{words.done} {_job_count(done)}."
    so_far = "" if action.finished_at else " so far"
    return f"{words.done} {done:,} of {_job_count(action.total)}{so_far}."


def report(visit: Visit, action_id: UUID) -> HttpResponse:
    action = _own_action(visit, action_id)
    counts = Counter({outcome: action.count_of(outcome) for outcome in Outcome})
    if action.kind == Kind.CANCEL:
        del counts[Outcome.IN_DOUBT]
    # Unless another is asked for, the first outcome that may need the operator.
    by_urgency = [Outcome.IN_DOUBT, Outcome.REFUSED, Outcome.SKIPPED]
    asked = visit.request.GET.get("outcome", "")
    shown = Outcome(asked if asked in counts else next(filter(counts.get, by_urgency), "done"))
    items = action.items.filter(outcome=shown).order_by("id").prefetch_related("job__workflow")
    page = visit.paginate(items)
    theirs = JobQuery(visit.workspace, action=action.id, outcome=shown)
    is_left_over = action.finished_at is not None and shown != Outcome.DONE
    may_again = is_left_over and (
        page.has_other_pages() or any(_could_act_on(action.kind, item.job) for item in page)
    )
    context = {
        "title": f"{action.kind.capitalize()} {_job_count(action.total)}",
        "action": action,
        "summary": summary_of(action),
        "counts": counts.items(),
        "shown": shown,
        "page": page,
        "deleted": max(counts[shown] - page.paginator.count, 0) if action.finished_at else 0,
        "again": may_again and theirs.url(visit, f"jobs-{action.kind}", all="on"),
        "is_late": action.due_at and clock.now() - action.due_at > _LATE_AFTER,
    }
    return visit.render("jobs/bulk_action.html", context)


def _could_act_on(kind: str, job: Job) -> bool:
    return job.status in _STATUSES[kind] and (kind == Kind.CANCEL or not why_not_retriable(job))


def stop(visit: Visit, action_id: UUID) -> HttpResponse:
    """Stop at once, without asking: every second that a question took would reach more Jobs."""
    stop_bulk_action(_own_action(visit, action_id), actor=visit.actor)
    return redirect(visit.url("bulk-action", action_id))


def list_actions(visit: Visit) -> HttpResponse:
    actions = BulkAction.objects.filter(workspace=visit.workspace)
    page = visit.paginate(actions.order_by("-created_at", "-id"))
    rows = [(action, summary_of(action)) for action in page]
    context = {"title": "Bulk actions", "page": page, "rows": rows}
    return visit.render("jobs/bulk_actions.html", context)


PAGES = [
    *(
        Page(f"jobs/{kind}/", partial(ask_or_start, kind), f"jobs-{kind}", READ_AND_POST)
        for kind in Kind.values
    ),
    Page("bulk-actions/", list_actions, "bulk-actions"),
    Page("bulk-actions/<uuid:action_id>/", report, "bulk-action"),
    Page("bulk-actions/<uuid:action_id>/stop/", stop, "bulk-action-stop", ["POST"]),
]
