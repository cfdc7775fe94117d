from typing import Literal
from urllib.parse import parse_qs

from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from workflows import engine, models
from workflows.api.base import ApiView
from workflows.api.fields import Fields, Searchable, validated
from workflows.api.openapi import Operation
from workflows.api.pagination import NEWEST_FIRST, Page, PageQuery, page_of
from workflows.api.representations import (
    STEP_ORDER,
    HistoryEntry,
    Job,
    JobDetail,
    ListedJob,
    Step,
    show_history_entry,
    show_job,
    show_job_detail,
    show_listed_job,
    show_step,
)
from workflows.api.routes import api_url
from workflows.api.waiting import WaitQuery, keeping_first_turn, wait_for_job, wait_for_started_job
from workflows.db.statements import Param
from workflows.definition.values import MAX_VALUE_BYTES, Json, is_plain_text
from workflows.engine import (
    cancel_job,
    delete_job,
    filter_by_origin,
    get_job,
    job_not_found,
    job_of_session,
    start_job,
)
from workflows.errors import InvalidError
from workflows.workspaces.keys import Caller, find_by_key, prepare_key_query
from workflows.workspaces.scopes import Scope

# Room for a full input and context, with the escapes and indentation that clients add, or for a
# list of starts.
_MAX_START_BYTES = 4 * MAX_VALUE_BYTES
_NO_WAIT = WaitQuery(wait=0)


class Start(Fields):
    input: Json = None
    context: dict[str, Json] | None = None
    session: Searchable | None = Field(None, description="By default, the Job's `trackingId`.")
    subject: Searchable | None = Field(
        None,
        description="What it is about, such as `order-7`, or `shop.order:7` for a model's row.",
    )
    requester: Searchable | None = Field(
        None, description="The address of the person who asks. They can't decide its approvals."
    )
    priority: Literal["high", "normal", "low"] | None = Field(
        None, description="Whose turns and calls go first in a backlog. By default `normal`."
    )


class ListedStart(Start):
    idempotency_key: Searchable | None = Field(
        None, description="A repeat with the same key and fields gets the same Job."
    )


class StartedJob(ListedJob):
    """`replayed` says that its idempotency key had started it before."""

    replayed: bool


class Session(Fields):
    session: Searchable
    workflow: Searchable | None = Field(None, description="Needed if several use the session.")


class JobQuery(PageQuery):
    status: models.Job.Status | None = None
    workflow: Searchable | None = Field(None, description="A workflow's slug.")
    session: Searchable | None = None
    subject: Searchable | None = None
    requester: Searchable | None = None
    parent: Searchable | None = Field(None, description="A Job's id, to list its children.")


class DeleteQuery(Fields):
    abandon_clean_up: bool = Field(
        False, description="Give up an `onAbort` clean-up that has failed or can't start."
    )


def _wait_query(view: ApiView) -> WaitQuery:
    """Read `?wait=`, and ignore any other parameter, such as one that a client adds for a cache."""
    given = parse_qs(view.request.META.get("QUERY_STRING", ""), keep_blank_values=True).get("wait")
    if not given:
        return _NO_WAIT
    if len(given) > 1:
        raise InvalidError("invalid_query", "wait: Given more than once.")
    return validated(WaitQuery, {"wait": given[0]}, code="invalid_query")


class StartView(ApiView):
    _workflows = prepare_key_query(
        models.Workflow.objects.filter(slug=Param("slug")).select_related("workspace"),
        "workspace__keys",
    )
    _workflow: models.Workflow | None = None

    def caller_with(self, key: str) -> Caller | None:
        """Authenticate and find the workflow in one query. If that fails, the usual two say why."""
        slug = self.kwargs["slug"]
        if is_plain_text(slug) and (found := find_by_key(self._workflows, key, slug=slug)):
            workflow, caller = found
            self._workflow = None if workflow.is_built_in else workflow
            return caller
        return super().caller_with(key)

    @Operation(
        "startJob",
        "Start a Job, or a list of up to 1,000",
        {201: Job | list[StartedJob]},
        body=Start | list[ListedStart],
        sample={"input": {"amount": 700, "customer": "ACME Ltd"}, "session": "order-7"},
        query=WaitQuery,
        headers={"Idempotency-Key": "A repeat with the same key and body gets the same Job."},
        scopes=[Scope.RUN],
    )
    def post(self, request: Request, slug: str) -> Response:
        """A list is stored whole or not at all, and is answered in its order."""
        body = self.json(_MAX_START_BYTES)
        if isinstance(body, list):
            return self._start_list(slug, body)
        start = validated(Start, body)
        wait = _wait_query(self).wait
        with keeping_first_turn(wait):
            job, created = start_job(
                self.workspace,
                self.mode,
                self._workflow or slug,
                input=start.input,
                context=start.context,
                subject=start.subject,
                requester=start.requester,
                session=start.session,
                priority=start.priority,
                idempotency_key=self.idempotency_key(),
                actor=self.actor,
            )
        headers = wait_for_started_job(self.http_request, job, wait)
        headers["Location"] = api_url(f"jobs/{job.id}")
        response = Response(show_job(job), 201, headers=headers)
        if not created:
            response["Idempotent-Replayed"] = "true"
        return response

    def _start_list(self, slug: str, body: list[Json]) -> Response:
        if self.idempotency_key() is not None:
            message = "Give each start of a list its own `idempotencyKey`, in place of the header."
            raise InvalidError("invalid_body", message)
        if "wait" in self.request.query_params:
            raise InvalidError("invalid_query", "wait: It is for one start, and not for a list.")
        engine.refuse_if_too_many(len(body))
        starts = []
        for index, entry in enumerate(body):
            with engine.naming_position(index):
                starts.append(engine.Start(**dict(validated(ListedStart, entry))))
        workflow = self._workflow or slug
        started = engine.start_jobs(self.workspace, self.mode, workflow, starts, actor=self.actor)
        return Response(
            [StartedJob(**show_listed_job(job), replayed=not created) for job, created in started],
            201,
        )


class JobsView(ApiView):
    @Operation(
        "listJobs",
        "List Jobs, newest first",
        {200: Page[ListedJob]},
        query=JobQuery,
        scopes=[Scope.RUN],
    )
    def get(self, request: Request) -> Response:
        query = self.query(JobQuery)
        rows = self.own(models.Job, status=query.status, workflow__slug=query.workflow)
        if query.parent:
            rows = rows.filter(run_by__parent=get_job(self.workspace, self.mode, query.parent))
        if query.session:
            rows = models.in_sessions(rows, [query.session])
        rows = filter_by_origin(
            rows, self.workspace.id, subject=query.subject, requester=query.requester
        ).select_related("workflow", "origin_row")
        return Response(page_of(request, query, rows, NEWEST_FIRST, show_listed_job))


class OneJobView(ApiView):
    def job(self, id: str) -> models.Job:
        return self.if_visible(get_job(self.workspace, self.mode, id))

    def if_visible(self, job: models.Job) -> models.Job:
        if job.workflow.is_built_in and not self.sees_asks:
            raise job_not_found(job.id)
        return job


class JobView(OneJobView):
    @Operation(
        "getJob",
        "Show a Job with its first 500 steps and waits",
        {200: JobDetail},
        query=WaitQuery,
        scopes=[Scope.RUN],
    )
    def get(self, request: Request, id: str) -> Response:
        query, job = _wait_query(self), self.job(id)
        headers = wait_for_job(self.http_request, job, query)
        return Response(show_job_detail(self.job(id) if query.wait else job), headers=headers)

    @Operation("deleteJob", "Erase a finished Job and its data", {204: None}, query=DeleteQuery)
    def delete(self, request: Request, id: str) -> Response:
        """Who decided its approvals stays on record, and its idempotency key stays used.

        It is refused while the Job still needs its clean-up.
        """
        abandon = self.query(DeleteQuery).abandon_clean_up
        delete_job(self.job(id), abandon_clean_up=abandon)
        return Response(status=204)


class StepsView(OneJobView):
    @Operation(
        "listSteps", "List a Job's steps", {200: Page[Step]}, query=PageQuery, scopes=[Scope.RUN]
    )
    def get(self, request: Request, id: str) -> Response:
        rows = self.job(id).steps.defer("sealed_input")
        return Response(page_of(request, self.query(PageQuery), rows, STEP_ORDER, show_step))


class HistoryView(OneJobView):
    @Operation(
        "listHistory",
        "List who did what",
        {200: Page[HistoryEntry]},
        query=PageQuery,
        scopes=[Scope.RUN],
    )
    def get(self, request: Request, id: str) -> Response:
        job, query = self.job(id), self.query(PageQuery)
        rows, first = job.history.all(), [job.first_entry]
        return Response(page_of(request, query, rows, ["id"], show_history_entry, first))


class CancelView(OneJobView):
    @Operation("cancelJob", "Cancel a Job", {200: Job}, scopes=[Scope.RUN])
    def post(self, request: Request, id: str) -> Response:
        """Cancelling twice is harmless. A Job that has ended in another way gets 409."""
        self.no_body()
        job = self.job(id)
        cancel_job(job, actor=self.actor)
        return Response(show_job(job))


class CancelSessionView(OneJobView):
    @Operation(
        "cancelSession",
        "Cancel a session's unfinished Job",
        {200: Job},
        body=Session,
        sample={"session": "order-7"},
        scopes=[Scope.RUN],
    )
    def post(self, request: Request) -> Response:
        """Add `workflow` if several workflows use the session."""
        meant = self.body(Session)
        job = job_of_session(self.workspace, self.mode, meant.session, meant.workflow)
        cancel_job(self.if_visible(job), actor=self.actor)
        return Response(show_job(job))
