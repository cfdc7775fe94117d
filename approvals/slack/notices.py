"""Tells someone privately why their click was refused."""

from approvals.history_kinds import ApprovalHistory
from approvals.models import SlackQuestion
from approvals.slack.client import SlackEffect, client_for
from approvals.slack.payloads import Click
from approvals.slack.standing import NOT_CHECKED
from waits.look import look_of_wait
from workflows.definition.outcomes import Call, Failed, RetryPolicy
from workflows.definition.values import Json, to_json
from workflows.engine import JobTransaction
from workflows.engine.effects import EffectError, register_effect
from workflows.models import Effect
from workflows.outbound.calls import call
from workflows.translation import gettext, join

NOTICE = "slack_notice"

_NOTICES = {
    "other_team": gettext("Only members of the Slack team that was asked can decide this."),
    "excluded": gettext("You are excluded from deciding this request."),
    "not_asked": gettext("You are not among those who may decide this request."),
    "guest": gettext("Guests can decide only the requests that name them."),
    "revoked": gettext("You are no longer an active member of the workspace that asks this."),
    "not_checked": NOT_CHECKED,
    "already_answered": gettext("You have already answered this request."),
    "wait_ended": gettext("Too late: this request is closed."),
}


def queue_notice(tx: JobTransaction, question: SlackQuestion, click: Click, reason: str) -> None:
    wait, job = question.wait, tx.jobs[question.wait.job_id]
    text = join([_NOTICES[reason], gettext("Your click changed nothing.")])
    request = {
        "connection": question.connection,
        "url": click.response_url,
        "channel": click.channel,
        "user": click.user,
        "text": look_of_wait(wait).translate(text),
    }
    # It is of no use hours after the click.
    notice = Call(NOTICE, request, RetryPolicy(patient=False))
    tx.enqueue_effect(job, wait, notice, outlives_step=True)


class SideMessage(SlackEffect):
    """A message about something that history already has. Its failure ends nothing."""

    def succeeded(self, tx: JobTransaction, effect: Effect, result: Json) -> None:
        pass

    def failed(self, tx: JobTransaction, effect: Effect, error: Failed) -> None:
        tx.add_history(effect.job, ApprovalHistory.SLACK_POST_FAILED, effect, **vars(error))


class Notice(SideMessage):
    """Sends a message that only the person who clicked sees."""

    def perform(self, effect: Effect) -> None:
        request = effect.request
        answer = {"response_type": "ephemeral", "replace_original": False, "text": request["text"]}
        headers = {"Content-Type": "application/json"}
        try:
            call("POST", request["url"], headers=headers, body=to_json(answer).encode()).checked()
        except EffectError:
            # The click's own URL lapses after 30 minutes, and is on another host than the API.
            client_for(effect.job, request["connection"]).call(
                "chat.postEphemeral",
                channel=request["channel"],
                user=request["user"],
                text=request["text"],
            )


register_effect(NOTICE, Notice())
