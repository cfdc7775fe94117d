"""Sets of Jobs. A page counts a `JobQuery` and links to its `url`, so the two can't disagree."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple
from urllib.parse import urlencode
from uuid import UUID

from django import forms
from django.db import connection, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from ezflow.console.jobs.search import partial_matches, whole_matches
from ezflow.console.shell import Visit
from ezflow.console.time_fields import InstantField
from ezflow.templatetags.ezflow_console import exact
from workflows.catalog.version_use import resumable_jobs
from workflows.engine.effects import IN_DOUBT
from workflows.models import MAX_KEY_LENGTH, BulkItem, Job, Workflow
from workflows.workspaces.models import Mode, Workspace

# Two more values for `status`. Neither holds a Job that a disable has stopped.
UNFINISHED, RESUMABLE = "UNFINISHED", "RESUMABLE"
UNFINISHED_STATUSES = (Job.Status.QUEUED, Job.Status.RUNNING, Job.Status.WAITING)

SortKey = tuple[datetime, UUID]


class Number(NamedTuple):
    """A number on a page, and the address of the list of what it counts."""

    value: int
    url: str


@dataclass(frozen=True)
class JobQuery:
    """Conditions on a workspace's Jobs. Each field is also a parameter of the list's address."""

    workspace: Workspace
    q: str = ""
    # Leaves out the Jobs that have `q` only as part of a key.
    whole: bool = False
    workflow: Workflow | None = None
    status: str = ""
    mode: str = ""
    # The first and last day on which they started, in the viewer's time zone.
    since: date | None = None
    until: date | None = None
    started_from: datetime | None = None
    started_before: datetime | None = None
    ended_from: datetime | None = None
    version: int | None = None
    version_below: int | None = None
    # Its own error says that a call may have acted.
    in_doubt: bool = False
    # A bulk action, and what became of the Job in it.
    action: UUID | None = None
    outcome: str = ""

    def jobs(self) -> QuerySet[Job]:
        """Select the matching Jobs, in no order."""
        first, *rest = self._ways_to_match()
        if not rest:
            return first
        # Joined by OR, the ways to match could use no index.
        ids = first.values("id").union(*(jobs.values("id") for jobs in rest), all=True)
        return Job.objects.filter(id__in=ids)

    def count(self, limit: int | None = None) -> int:
        jobs = self.jobs()
        with favouring_indexes():
            # In this order, the listing's index is read and not the table.
            return (jobs.order_by("-created_at").values("mode")[:limit] if limit else jobs).count()

    def number(self, visit: Visit) -> Number:
        return Number(self.count(), self.url(visit))

    def newest(self, limit: int, before: SortKey | None = None) -> list[SortKey]:
        """Find the newest matches, or those that follow the last row of another page."""
        keys: set[SortKey] = set()
        with favouring_indexes():
            for jobs in self._ways_to_match():
                if before:
                    jobs = jobs.filter(created_at__lte=before[0])
                    jobs = jobs.exclude(created_at=before[0], id__gte=before[1])
                jobs = jobs.order_by("-created_at", "-id")
                keys.update(jobs.values_list("created_at", "id")[:limit])
        return sorted(keys, reverse=True)[:limit]

    def parameters(self) -> dict[str, str]:
        values = {each.name: getattr(self, each.name) for each in fields(self)[1:]}
        return {name: _as_parameter(value) for name, value in values.items() if value}

    def url(self, visit: Visit, page: str = "jobs", **more: str) -> str:
        return f"{visit.url(page)}?{urlencode(self.parameters() | more)}".removesuffix("?")

    def hidden_conditions(self) -> dict[str, str]:
        """Put into words each condition that the list's form has no control for."""
        labels = {
            "started_from": self.started_from and f"Started from {exact(self.started_from)}",
            "started_before": self.started_before
            and f"Started before {exact(self.started_before)}",
            "ended_from": self.ended_from and f"Ended from {exact(self.ended_from)}",
            "version": self.version and f"On version {self.version}",
            "version_below": self.version_below and f"On a version before {self.version_below}",
            "in_doubt": self.in_doubt and "Failed with a call that may have acted",
            "action": self.action and "Part of a bulk action",
            "outcome": self.outcome and f"Outcome: {BulkItem.Outcome(self.outcome).label.lower()}",
        }
        return {name: label for name, label in labels.items() if label}

    def filtered(self) -> QuerySet[Job]:
        """Select the Jobs that meet every condition apart from the search."""
        jobs = self._with_status().filter(workspace=self.workspace)
        day_after = self.until and self.until + timedelta(days=1)
        conditions = [
            ("workflow", self.workflow),
            ("mode", self.mode),
            ("created_at__gte", self.since and _start_of(self.since)),
            ("created_at__lt", day_after and _start_of(day_after)),
            ("created_at__gte", self.started_from),
            ("created_at__lt", self.started_before),
            ("finished_at__gte", self.ended_from),
            ("version__number", self.version),
            ("version__number__lt", self.version_below),
        ]
        jobs = jobs.filter(*(condition for condition in conditions if condition[1]))
        if self.in_doubt:
            jobs = jobs.filter(status=Job.Status.FAILED, error_code__in=IN_DOUBT)
        if self.action:
            items = BulkItem.objects.filter(action_id=self.action)
            items = items.filter(outcome=self.outcome) if self.outcome else items
            jobs = jobs.filter(id__in=items.values("job_id"))
        return jobs

    @property
    def statuses(self) -> list[str]:
        """List the statuses that a match can have."""
        if self.status == UNFINISHED:
            return [*UNFINISHED_STATUSES]
        if self.status == RESUMABLE:
            return [*UNFINISHED_STATUSES, Job.Status.FAILED]
        return [self.status] if self.status else Job.Status.values

    def _with_status(self) -> QuerySet[Job]:
        # The lists of statuses add no condition, but let the listing's index skip other Jobs.
        if self.status == UNFINISHED:
            jobs = Job.objects.filter(finished_at=None, epoch=F("workflow__epoch"))
            return jobs.filter(status__in=self.statuses)
        if self.status == RESUMABLE:
            return resumable_jobs().filter(status__in=self.statuses)
        return Job.objects.filter(status=self.status) if self.status else Job.objects.all()

    def _ways_to_match(self) -> list[QuerySet[Job]]:
        jobs = self.filtered()
        if not self.q:
            return [jobs]
        conditions = whole_matches(self.workspace, self.q)
        if not self.whole:
            conditions += partial_matches(self.workspace, jobs, self.q)
        return [jobs.filter(condition) for condition in conditions]


def _as_parameter(value: object) -> str:
    if isinstance(value, Workflow):
        return value.slug
    if isinstance(value, date):
        return value.isoformat()
    return "on" if value is True else str(value)


def _start_of(day: date) -> datetime:
    return datetime.combine(day, time(), timezone.get_current_timezone())


@contextmanager
def favouring_indexes() -> Iterator[None]:
    """Make PostgreSQL use the index for a rare status, where it would read the whole table."""
    if connection.vendor != "postgresql":
        yield
        return
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL random_page_cost = 1.1")
        # Shared among workers, reading the whole table would look cheap again.
        cursor.execute("SET LOCAL max_parallel_workers_per_gather = 0")
        yield


def listed_jobs(keys: list[SortKey]) -> list[Job]:
    jobs = Job.objects.filter(id__in=[id for _, id in keys]).prefetch_related("workflow")
    return list(jobs.order_by("-created_at", "-id"))


def _validate_year(value: date) -> None:
    """Refuse the ends of the calendar, where adding a day or changing the zone would overflow."""
    if not 1970 <= value.year <= 9000:
        raise forms.ValidationError("Enter a year from 1970 to 9000.")


def _day(label: str) -> forms.DateField:
    widget = forms.DateInput(attrs={"type": "date"})
    return forms.DateField(label=label, required=False, validators=[_validate_year], widget=widget)


def moment_field() -> forms.DateTimeField:
    return InstantField(required=False, validators=[_validate_year])


def _version() -> forms.IntegerField:
    return forms.IntegerField(required=False, min_value=1, max_value=2**31 - 1)


class JobFilter(forms.Form):
    """Reads a `JobQuery` from a page's address."""

    q = forms.CharField(label="Search", max_length=MAX_KEY_LENGTH, required=False)
    whole = forms.BooleanField(required=False)
    workflow = forms.ModelChoiceField(
        Workflow.objects.none(), to_field_name="slug", empty_label="Any workflow", required=False
    )
    status = forms.ChoiceField(
        choices=[
            ("", "Any status"),
            *Job.Status.choices,
            (UNFINISHED, "Unfinished"),
            (RESUMABLE, "Unfinished or retriable"),
        ],
        required=False,
    )
    mode = forms.ChoiceField(choices=[("", "Live and test"), *Mode.choices], required=False)
    since = _day("First day")
    until = _day("Last day")
    started_from = moment_field()
    started_before = moment_field()
    ended_from = moment_field()
    version = _version()
    version_below = _version()
    in_doubt = forms.BooleanField(required=False)
    action = forms.UUIDField(required=False)
    outcome = forms.ChoiceField(choices=BulkItem.Outcome.choices, required=False)
    # The last Job of the page before. It is no part of the query.
    before = moment_field()
    before_id = forms.UUIDField(required=False)

    def __init__(self, workspace: Workspace, data: Any) -> None:
        super().__init__(data)
        self.workspace = workspace
        choice: Any = self.fields["workflow"]
        choice.queryset = Workflow.objects.filter(workspace=workspace).order_by("slug")

    @property
    def query(self) -> JobQuery:
        names = [each.name for each in fields(JobQuery)[1:]]
        return JobQuery(self.workspace, **{name: self.cleaned_data[name] for name in names})

    @property
    def cursor(self) -> SortKey | None:
        at, id = self.cleaned_data["before"], self.cleaned_data["before_id"]
        return (at, id) if at and id else None
