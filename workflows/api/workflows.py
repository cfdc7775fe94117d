from collections.abc import Callable
from functools import partial

from rest_framework.request import Request
from rest_framework.response import Response

from workflows import catalog, models, pausing
from workflows.api.base import ApiView
from workflows.api.openapi import Operation
from workflows.api.pagination import Page, PageQuery, page_of
from workflows.api.representations import (
    SavedWorkflow,
    Workflow,
    WorkflowDetail,
    show_saved,
    show_workflow,
    show_workflow_detail,
)
from workflows.api.request_bodies import read_body
from workflows.definition.values import MAX_VALUE_BYTES, Json
from workflows.engine import get_workflow
from workflows.models.catalog import user_workflows
from workflows.models.pauses import why_all_paused
from workflows.workspaces.models import Mode

_SAMPLE = {
    "slug": "sample-approval",
    "name": "Sample approval",
    "nodes": [
        {
            "id": "review",
            "type": "WAIT_FOR_APPROVAL",
            "approvers": ["ops@example.com"],
            "message": "Refund {{ input.amount }} EUR to {{ input.customer }}?",
            "timeout": "P2D",
            "onTimeout": "fail",
        },
        {"id": "pay", "type": "SET", "values": {"paid": "{{ input.amount }}"}},
    ],
    "edges": [{"from": "review", "to": "pay", "label": "approved"}],
}


class WorkflowsView(ApiView):
    @Operation("listWorkflows", "List workflows by slug", {200: Page[Workflow]}, query=PageQuery)
    def get(self, request: Request) -> Response:
        rows = user_workflows(self.workspace)
        show = partial(show_workflow, all_paused=why_all_paused())
        return Response(page_of(request, self.query(PageQuery), rows, ["slug"], show))


class WorkflowView(ApiView):
    @Operation("getWorkflow", "Show a workflow and its definition", {200: WorkflowDetail})
    def get(self, request: Request, slug: str) -> Response:
        """A test key sees `[hidden]` in place of any credential that is written in it."""
        workflow = get_workflow(self.workspace, slug)
        return Response(show_workflow_detail(workflow, may_edit=self.mode == Mode.LIVE))

    @Operation(
        "saveWorkflow",
        "Save a definition",
        {200: SavedWorkflow, 201: SavedWorkflow},
        body=dict[str, Json],
        sample=_SAMPLE,
        media_types=("application/json", "application/yaml"),
    )
    def put(self, request: Request, slug: str) -> Response:
        """A changed definition becomes a new version. Needs a live key.

        `ezflow schema` prints the JSON Schema of the body.
        """
        self.require_live_key("change a workflow")
        self.require_format("yaml", "json")
        source = read_body(self.http_request, MAX_VALUE_BYTES)
        saved = catalog.save_workflow(self.workspace, source, slug=slug, actor=self.actor)
        return Response(show_saved(saved), 201 if saved.created else 200)


class _StateView(ApiView):
    def change(self, slug: str, set_state: Callable[[models.Workflow], None]) -> Response:
        self.require_live_key("disable, drain, enable, pause or resume a workflow")
        self.no_body()
        workflow = get_workflow(self.workspace, slug)
        set_state(workflow)
        return Response(show_workflow(workflow, why_all_paused()))


class DisableView(_StateView):
    @Operation("disableWorkflow", "Refuse new Jobs and fail the unfinished ones", {200: Workflow})
    def post(self, request: Request, slug: str) -> Response:
        """It stops the Jobs of both modes, and enabling revives none. Needs a live key.

        It is refused for a clean-up workflow that Jobs still need.
        """
        return self.change(slug, catalog.disable_workflow)


class DrainView(_StateView):
    @Operation("drainWorkflow", "Refuse new Jobs and let the others finish", {200: Workflow})
    def post(self, request: Request, slug: str) -> Response:
        """It is refused for a clean-up workflow that Jobs still need. Needs a live key."""
        return self.change(slug, catalog.drain_workflow)


class EnableView(_StateView):
    @Operation("enableWorkflow", "Take new Jobs again", {200: Workflow})
    def post(self, request: Request, slug: str) -> Response:
        """Needs a live key."""
        return self.change(slug, catalog.enable_workflow)


class PauseView(_StateView):
    @Operation("pauseWorkflow", "Let no step or call of its Jobs begin", {200: Workflow})
    def post(self, request: Request, slug: str) -> Response:
        """Starts, answers and events are still stored. It covers both modes. Needs a live key."""
        return self.change(slug, pausing.pause_workflow)


class ResumeView(_StateView):
    @Operation("resumeWorkflow", "Let its Jobs go on after a pause", {200: Workflow})
    def post(self, request: Request, slug: str) -> Response:
        """It doesn't end a pause of everything. Needs a live key."""
        return self.change(slug, pausing.resume_workflow)
