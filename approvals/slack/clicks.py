"""A click on a question's button. It is dealt with in the database alone, so Slack never waits."""

import json
import re
from urllib.parse import parse_qs
from uuid import UUID

from pydantic import AliasPath, BaseModel, Field

from approvals.models import Decision, SlackClick, SlackQuestion
from approvals.slack.client import client_for
from approvals.slack.updating import found_post
from approvals.voting import cast_vote
from waits.ending import WaitEndedError, answering
from waits.models import CommWaitPool
from waits.people import NoSayError
from waits.person import Person
from workflows.definition.outcomes import Call, Failed
from workflows.definition.values import Json, to_json
from workflows.engine.effects import EffectError, EffectKind, register_effect
from workflows.engine.ledger import Ledger, locked
from workflows.ids import derived_id
from workflows.models import Effect
from workflows.outbound.calls import call
from workflows.workspaces.budget import spend
from workflows.workspaces.models import Connection

NOTICE = "slack_notice"

_ID = r"^[\w.-]{1,64}$"
_WAIT_ID = re.compile("[0-9a-f-]{36}")
_NOTICES = {
    "other_team": "Only members of the Slack team that was asked can decide this.",
    "excluded": "You are excluded from deciding this request.",
    "not_asked": "You are not among those who may decide this request.",
    "already_answered": "You have already answered this request.",
    "wait_ended": "Too late: this request is closed.",
}


class Click(BaseModel):
    wait_id: UUID = Field(validation_alias=AliasPath("actions", 0, "value"))
    decision: Decision = Field(validation_alias=AliasPath("actions", 0, "action_id"))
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


def read_click(body: bytes) -> Click | None:
    """None for whatever else an app's request URL hears of."""
    form = parse_qs(body.decode(), max_num_fields=100)
    if "ssl_check" in form:
        return None
    payload = json.loads(form["payload"][0])
    if payload["type"] != "block_actions":
        return None
    action = payload["actions"][0]
    is_ours = action["action_id"] in Decision.values and _WAIT_ID.fullmatch(action.get("value", ""))
    return Click.model_validate(payload) if is_ours else None


def take_click(connection: Connection, click: Click) -> None:
    ours = SlackQuestion.objects.select_related("wait").filter(
        connection=connection.name,
        wait__workspace_id=connection.workspace_id,
        wait__mode=connection.mode,
    )
    if not (question := ours.filter(wait_id=click.wait_id).first()):
        return
    try:
        with answering(question.wait) as (ledger, wait):
            if _is_new(question, click):
                spend(connection.workspace)
                _vote(ledger, wait, question, click)
    except WaitEndedError as error:
        with locked([question.wait.job_id]) as ledger:
            if ledger.jobs and _is_new(question, click):
                _refuse(ledger, question, click, error.code)


def _is_new(question: SlackQuestion, click: Click) -> bool:
    """Refused ones are kept too: a repeat must not count because an escalation came between."""
    id = derived_id(click.wait_id, to_json([click.team, click.user, click.decision, click.at]))
    return SlackClick.objects.get_or_create(id=id, question=question)[1]


def _is_in_our_team(question: SlackQuestion, click: Click) -> bool:
    return click.team is not None and click.team == (
        question.team or click.posting_team or click.team
    )


def _is_by_an_outsider(wait: CommWaitPool, click: Click) -> bool:
    if click.home_team in (None, click.team):
        return False
    # In an Enterprise Grid a person is in several teams, and a click names any one of them.
    return not (click.grid and wait.recipients.filter(account=click.user).exists())


def _vote(ledger: Ledger, wait: CommWaitPool, question: SlackQuestion, click: Click) -> None:
    if not _is_in_our_team(question, click) or _is_by_an_outsider(wait, click):
        _refuse(ledger, question, click, "other_team")
        return
    try:
        cast_vote(
            ledger, wait, Person(account=click.user, name=click.name), click.decision, "slack"
        )
    except NoSayError as error:
        _refuse(ledger, question, click, error.code)
    else:
        found_post(ledger, wait, click.channel, click.ts)


def _refuse(ledger: Ledger, question: SlackQuestion, click: Click, reason: str) -> None:
    wait, job = question.wait, ledger.jobs[question.wait.job_id]
    detail = {"decision": click.decision.value, "route": "slack", "reason": reason}
    ledger.note(job, "vote_refused", wait, actor=click.user, **detail)
    request = {
        "connection": question.connection,
        "url": click.response_url,
        "channel": click.channel,
        "user": click.user,
        "text": f"{_NOTICES[reason]} Your click changed nothing.",
    }
    ledger.queue(job, wait, Call(NOTICE, request), cleanup=True)
    if _is_in_our_team(question, click):
        found_post(ledger, wait, click.channel, click.ts)


class Notice(EffectKind):
    """Shown only to the person who clicked."""

    def perform(self, effect: Effect) -> None:
        request = effect.request
        answer = {"response_type": "ephemeral", "replace_original": False, "text": request["text"]}
        headers = {"Content-Type": "application/json"}
        try:
            call("POST", request["url"], headers=headers, body=to_json(answer).encode()).checked()
        except EffectError:
            # The click's own URL lapses after 30 minutes, and is on another host than the API.
            client_for(effect.job, request["connection"]).chat_postEphemeral(
                channel=request["channel"], user=request["user"], text=request["text"]
            )

    def succeeded(self, ledger: Ledger, effect: Effect, result: Json) -> None:
        """History has the refusal already."""

    def failed(self, ledger: Ledger, effect: Effect, error: Failed) -> None:
        ledger.note(effect.job, "slack_post_failed", effect, **vars(error))


register_effect(NOTICE, Notice())
