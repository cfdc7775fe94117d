"""Upgrading a workflow's Jobs to another version."""

from typing import Annotated, Literal
from uuid import UUID

from pydantic import Field, StrictBool, StrictInt
from rest_framework.request import Request
from rest_framework.response import Response
from typing_extensions import TypedDict

from workflows.api.base import ApiView
from workflows.api.fields import Fields
from workflows.api.openapi import Operation
from workflows.engine import Group, Upgrade, UpgradePage, get_workflow, upgrade_jobs

MAX_JOBS_NAMED = 500
_Version = Annotated[StrictInt, Field(ge=1)]


class UpgradeJobs(Fields):
    source: _Version | None = Field(
        None, alias="from", description="By default, every version before `to`."
    )
    target: _Version | None = Field(None, alias="to", description="By default, the latest.")
    jobs: Annotated[list[UUID], Field(max_length=MAX_JOBS_NAMED)] | None = Field(
        None, description="Only these Jobs."
    )
    rename: dict[str, str] = Field({}, description="The new id of each old node that has one.")
    skip: list[str] = Field([], description="Nodes that Jobs which are past them need not run.")
    reopen: list[str] = Field([], description="Nodes whose open waits are withdrawn and ask again.")
    retry: StrictBool = Field(False, description="Retries Jobs whose failed node has changed.")
    dry_run: StrictBool = Field(True, description="Only with `false` does anything change.")
    cursor: str | None = Field(None, description="From the previous answer, to go on.")


class RefusedJob(TypedDict):
    jobId: str
    code: str
    reason: str


class ChangedCall(TypedDict):
    approval: str
    decided: bool
    nodeId: str
    change: Literal["changed", "added", "removed", "kept"]
    fields: list[str]


class JobGroup(TypedDict):
    version: int
    status: str
    at: list[str]
    count: int
    reason: str | None
    skip: list[str]
    changedCalls: list[ChangedCall]


class Upgraded(TypedDict):
    dryRun: bool
    to: int
    moved: int
    retried: int
    refused: list[RefusedJob]
    groups: list[JobGroup]
    cursor: str | None


def show_group(group: Group) -> JobGroup:
    calls = [
        ChangedCall(
            approval=call.approval,
            decided=call.decided,
            nodeId=call.node,
            change=call.change,
            fields=list(call.fields),
        )
        for call in group.changed_calls
    ]
    return JobGroup(
        version=group.version,
        status=str(group.status),
        at=list(group.at),
        count=group.count,
        reason=group.reason,
        skip=list(group.skip),
        changedCalls=calls,
    )


def show_upgrade(page: UpgradePage, *, dry_run: bool) -> Upgraded:
    return Upgraded(
        dryRun=dry_run,
        to=page.target,
        moved=len(page.moved),
        retried=len(page.retried),
        refused=[
            RefusedJob(jobId=str(each.job_id), code=each.code, reason=each.reason)
            for each in page.refused
        ],
        groups=list(map(show_group, page.groups)),
        cursor=page.cursor,
    )


class UpgradeView(ApiView):
    @Operation(
        "upgradeJobs",
        "Move Jobs to another version",
        {200: Upgraded},
        body=UpgradeJobs,
        sample={"dryRun": True},
    )
    def post(self, request: Request, slug: str) -> Response:
        """It takes up to 500 Jobs of the key's mode. Repeat it with `cursor` until that is null."""
        body = self.body(UpgradeJobs)
        upgrade = Upgrade(mode=self.mode, **body.model_dump(exclude={"cursor"}))
        workflow = get_workflow(self.workspace, slug)
        page = upgrade_jobs(workflow, upgrade, cursor=body.cursor, actor=self.actor)
        return Response(show_upgrade(page, dry_run=body.dry_run))
