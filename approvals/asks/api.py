from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from approvals.asks.answers import Ask, show_ask
from approvals.asks.workflow import cancel_ask, find_ask, start_ask
from approvals.nodes.ask import AskedApproval
from workflows.api.base import ApiView
from workflows.api.fields import Fields, Searchable, validated
from workflows.api.openapi import Operation
from workflows.api.routes import api_url
from workflows.api.waiting import WaitQuery, wait_for_job
from workflows.definition.fields import Address
from workflows.definition.files import file_id_of
from workflows.definition.values import MAX_VALUE_BYTES
from workflows.errors import ForbiddenError, InvalidError
from workflows.files.store import FileStore
from workflows.models import Job
from workflows.workspaces.scopes import Scope


class AskStart(Fields):
    """The fields of an ask that belong to its Job, and not to its approval."""

    requester: Address | None = Field(None, description="Who wants it. They may not decide it.")
    subject: Searchable | None = Field(
        None, description="What it is about, such as `order-7`. It needs the scope `run` too."
    )


class NewAsk(AskStart, AskedApproval):
    """The fields of WAIT_FOR_APPROVAL, with `to` for `approvers`. No text is a template."""


class _AskView(ApiView):
    def ask(self, id: str) -> Job:
        made_by = None if self.sees_asks else self.actor
        return find_ask(self.workspace, self.mode, id, made_by=made_by)

    def answer(self, job: Job, query: WaitQuery, status: int = 200) -> Response:
        headers = wait_for_job(self.http_request, job, query)
        if query.wait and job.finished_at is None:
            job = self.ask(str(job.id))
        return Response(show_ask(job), status, headers=headers)


class AsksView(_AskView):
    @Operation(
        "createAsk",
        "Ask people for an approval, with no workflow",
        {201: Ask},
        body=NewAsk,
        sample={"to": ["ops@example.com"], "message": "May I restart the shop?", "timeout": "PT1H"},
        query=WaitQuery,
        headers={"Idempotency-Key": "A repeat by the same API key gets the same ask."},
        scopes=[Scope.ASK],
    )
    def post(self, request: Request) -> Response:
        query, fields = self.query(WaitQuery), self.json(MAX_VALUE_BYTES)
        if not isinstance(fields, dict):
            raise InvalidError("invalid_body", "The body must be a JSON object.")
        start = {name: fields.pop(name, None) for name in AskStart.model_fields}
        if Scope.RUN not in self.scopes:
            _refuse_subject(start["subject"])
            self._require_own_files(fields.get("attachments"))
        job, created = start_ask(
            self.workspace,
            self.mode,
            fields,
            actor=self.actor,
            idempotency_key=self.idempotency_key(),
            **validated(AskStart, start, code="invalid_ask").model_dump(exclude_none=True),
        )
        response = self.answer(job, query, 201)
        response["Location"] = api_url(f"asks/{job.id}")
        if not created:
            response["Idempotent-Replayed"] = "true"
        return response

    def _require_own_files(self, attachments: object) -> None:
        """Keep a key that can't read the workspace's files from showing them to someone."""
        listed = attachments if isinstance(attachments, list) else [attachments]
        store = FileStore(self.workspace.id, self.mode)
        store.resolve(list(filter(file_id_of, listed)), created_by=self.actor)


def _refuse_subject(subject: object) -> None:
    """Keep an ask from passing for an order's own approval, in the pages and code of its host."""
    if subject is not None:
        message = "Only a key with the scope `run` may give a `subject`. Put it in `details`."
        raise ForbiddenError("scope_required", message)


class AskView(_AskView):
    @Operation(
        "getAsk", "Show an ask and its answer", {200: Ask}, query=WaitQuery, scopes=[Scope.ASK]
    )
    def get(self, request: Request, id: str) -> Response:
        """Act only if `status` is `approved`. A key without `admin` finds only its own asks."""
        return self.answer(self.ask(id), self.query(WaitQuery))


class CancelAskView(_AskView):
    @Operation("cancelAsk", "Withdraw an ask", {200: Ask}, scopes=[Scope.ASK])
    def post(self, request: Request, id: str) -> Response:
        """Cancelling twice is harmless. An ask that has ended otherwise gives 409."""
        self.no_body()
        job = self.ask(id)
        cancel_ask(job, actor=self.actor)
        return Response(show_ask(job))
