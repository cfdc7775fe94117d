"""Reads a click from what Slack posts to the request URL, or sends over a socket."""

import json
import re
from urllib.parse import parse_qs
from uuid import UUID

from pydantic import AliasPath, BaseModel, Field, field_validator

from approvals.models import Decision
from workflows.definition.values import Json

# Begins the `action_id` of an option's button, to tell it from an app's other buttons.
OPTION_PREFIX = "option:"

# With \w, which is any of Unicode's letters, each field's matcher would take over 2 MB.
_ID = "^[A-Za-z0-9_.-]{1,64}$"
_WAIT_ID = re.compile("[0-9a-f-]{36}")


class Click(BaseModel):
    wait_id: UUID = Field(validation_alias=AliasPath("actions", 0, "value"))
    decision: str = Field(max_length=80, validation_alias=AliasPath("actions", 0, "action_id"))
    at: str = Field("", validation_alias=AliasPath("actions", 0, "action_ts"))
    team: str | None = Field(None, validation_alias=AliasPath("team", "id"))
    user: str = Field(pattern=_ID, validation_alias=AliasPath("user", "id"))
    # In a channel shared with another organisation, it differs from `team`.
    home_team: str | None = Field(None, validation_alias=AliasPath("user", "team_id"))
    posting_team: str | None = Field(None, validation_alias=AliasPath("message", "team"))
    grid: str | None = Field(None, validation_alias=AliasPath("enterprise", "id"))
    name: str = Field("", max_length=255, validation_alias=AliasPath("user", "username"))
    channel: str = Field(pattern=_ID, validation_alias=AliasPath("container", "channel_id"))
    ts: str = Field(pattern=_ID, validation_alias=AliasPath("container", "message_ts"))
    response_url: str = ""

    @field_validator("decision")
    @classmethod
    def _without_prefix(cls, action_id: str) -> str:
        return action_id.removeprefix(OPTION_PREFIX)


def read_click(body: bytes) -> Click | None:
    """Parse a click on one of our buttons. Return None for any other request from Slack."""
    form = parse_qs(body.decode(), max_num_fields=100)
    if "ssl_check" in form:
        return None
    return click_in(json.loads(form["payload"][0]))


def click_in(payload: Json) -> Click | None:
    """Parse an interaction's payload. Return None unless it is a click on one of our buttons."""
    if payload["type"] != "block_actions":
        return None
    action = payload["actions"][0]
    action_id = str(action["action_id"])
    is_answer = action_id in Decision.values or action_id.startswith(OPTION_PREFIX)
    is_ours = is_answer and _WAIT_ID.fullmatch(action.get("value", ""))
    return Click.model_validate(payload) if is_ours else None
