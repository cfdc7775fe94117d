"""The calls that take up a failed Job, or one of its steps, again."""

from typing import Annotated

from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from workflows.api.fields import Fields, Searchable
from workflows.api.jobs import OneJobView
from workflows.api.openapi import Operation
from workflows.api.representations import Job, show_job
from workflows.definition.values import MAX_VALUE_BYTES, Json
from workflows.engine import Index, resolve_step, retry_item, retry_job
from workflows.errors import InvalidError

_Position = Annotated[int, Field(strict=True, ge=0, le=100_000)]


class _Place(Fields):
    index: _Position | Annotated[list[_Position], Field(max_length=50)] | None = Field(
        None, description="The item, from 0. In nested loops a list, outermost first."
    )

    @property
    def positions(self) -> Index | None:
        if self.index is None:
            return None
        return (self.index,) if isinstance(self.index, int) else tuple(self.index)


class RetryRequest(_Place):
    """Empty for the whole Job. With `node` and `index`, one failed item of an open loop."""

    node: Searchable | None = Field(None, description="The loop, or the step that failed in it.")


class Resolution(_Place):
    output: Json = Field(None, description="What the call gave, for later steps to read.")
    node: Searchable | None = Field(None, description="The step. Needed if several have failed.")


class RetryView(OneJobView):
    @Operation(
        "retryJob",
        "Run a failed Job, or one failed loop item, again from the step that failed",
        {200: Job},
        body=RetryRequest,
        sample={},
    )
    def post(self, request: Request, id: str) -> Response:
        """It gets 409 if the workflow was disabled since, or the Job's clean-up has started.

        It also gets 409 if another Job has taken its session.
        """
        meant, job = self.body(RetryRequest), self.job(id)
        if meant.node is None and meant.positions is None:
            retry_job(job, actor=self.actor)
        elif meant.node is None or meant.positions is None:
            raise InvalidError("invalid_body", "To retry one item, give both `node` and `index`.")
        else:
            retry_item(job, meant.node, meant.positions, actor=self.actor)
        return Response(show_job(job))


class ResolveView(OneJobView):
    @Operation(
        "resolveJob",
        "Say that a failed call did act, so that the Job goes on without repeating it",
        {200: Job},
        body=Resolution,
        sample={"output": {"status": 200, "body": {"paid": True}}},
    )
    def post(self, request: Request, id: str) -> Response:
        meant, job = self.body(Resolution, 2 * MAX_VALUE_BYTES), self.job(id)
        resolve_step(job, meant.output, node=meant.node, index=meant.positions, actor=self.actor)
        return Response(show_job(job))
