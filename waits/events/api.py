"""`POST /events`."""

from typing import Annotated, Any

from pydantic import Field, WrapValidator, create_model
from rest_framework.request import Request
from rest_framework.response import Response
from typing_extensions import TypedDict

from waits.events.inbox import EventErrors, NewEvent, receive
from waits.events.new_event import EVENT_FIELDS, TEXT_FIELDS
from workflows.api.base import ApiView
from workflows.api.fields import Fields, validated
from workflows.api.openapi import Operation
from workflows.definition.fields import keeping_key
from workflows.definition.values import Json
from workflows.errors import TooLargeError
from workflows.workspaces.scopes import Scope

MAX_EVENTS = 1000
_MAX_BODY_BYTES = 10 * 1024 * 1024

# As in a definition, so that the key 7 is one key wherever it is written.
_Text = Annotated[str, WrapValidator(keeping_key)]
_DESCRIPTIONS = {
    "node": "With `session`: the id of the one decision or timer that it is for.",
    "id": "An event with the id, name, address and action of an earlier one is dropped.",
}
_FIELDS: dict[str, Any] = {
    name: (
        _Text | None if name in TEXT_FIELDS else Json,
        Field(None, description=_DESCRIPTIONS.get(name)),
    )
    for name in EVENT_FIELDS
}
PostedEvent: Any = create_model(
    "PostedEvent",
    __base__=Fields,
    __doc__=(
        "Addressed by one of `correlationId`, `internalCorrelationId` and `session`. "
        "An event that only fires a trigger needs none."
    ),
    **_FIELDS,
)


class EventsReceived(TypedDict):
    accepted: int
    repeated: int


class EventsView(ApiView):
    @Operation(
        "postEvents",
        "Post events",
        {202: EventsReceived},
        body=PostedEvent | list[PostedEvent],
        sample={"event": "paid", "correlationId": "invoice-1042"},
        scopes=[Scope.RUN],
    )
    def post(self, request: Request) -> Response:
        """One event, or a list of up to 1,000 that is stored whole or not at all."""
        body = self.json(_MAX_BODY_BYTES)
        entries = body if isinstance(body, list) else [body]
        if len(entries) > MAX_EVENTS:
            message = f"There are {len(entries):,} events; the limit is {MAX_EVENTS:,} in one call."
            raise TooLargeError("too_many_events", message)
        events, errors = [], EventErrors(len(entries))
        for position, entry in enumerate(entries):
            with errors.at(position):
                events.append(NewEvent(**vars(validated(PostedEvent, entry))))
        errors.raise_if_any()
        return Response(receive(self.workspace, self.mode, events, actor=self.actor)._asdict(), 202)
