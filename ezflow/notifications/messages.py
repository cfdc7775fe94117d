"""A notification, or a count of them, as a mail or a Slack message. Neither has run data."""

from uuid import UUID

from django.urls import NoReverseMatch

from approvals.slack.client import client_for
from approvals.slack.markup import as_mrkdwn, escape_data, rich_blocks
from waits.channels.email.transport import has_mail_server, send_own_mail
from waits.links.link_mail import render_mail
from workflows.base_url import page_url
from workflows.engine.effects import preparing
from workflows.errors import InvalidError
from workflows.models import Delivery, Job, Subscription
from workflows.translation import gettext, join, ngettext
from workflows.workspaces.look import Look
from workflows.workspaces.models import Mode
from workflows.workspaces.recipients import require_mailable_addresses


def send_mail(subscription: Subscription, delivery: Delivery) -> None:
    with preparing():
        # They may have left since they were subscribed.
        require_mailable_addresses(subscription.workspace_id, [subscription.target])
        look, job_id = Look.of(subscription.workspace), _job_that_keeps_mail(delivery)
    context = {
        "address": subscription.target,
        "look": look,
        "is_test": subscription.mode == Mode.TEST,
        "headline": _headline(delivery),
        "facts": _facts(delivery),
        "job_url": _job_url(delivery),
        "subscription": subscription.name,
    }
    # A mail that is sent again needs an id of its own, or a mail server would drop it.
    key = f"{delivery.id}.{delivery.attempts}"
    send_own_mail(render_mail("notification", context, _subject(delivery), key), job_id)


def send_to_slack(subscription: Subscription, delivery: Delivery) -> None:
    with preparing():
        slack = client_for(subscription, subscription.connection)
        look = Look.of(subscription.workspace)
    lines = [_subject(delivery), *_facts(delivery)]
    [markup] = escape_data([(look.translate(join(lines, "\n")), "data")])
    if url := _job_url(delivery):
        markup += f"\n<{url}|{look.translate(gettext('Open the Job'))}>"
    slack.post(channel=subscription.target, text=as_mrkdwn(markup), blocks=rich_blocks(markup))


def _headline(delivery: Delivery) -> str:
    count = delivery.count
    return {
        "job.completed": ngettext("%(count)s Job completed", "%(count)s Jobs completed", count),
        "job.failed": ngettext("%(count)s Job failed", "%(count)s Jobs failed", count),
        "job.cancelled": ngettext(
            "%(count)s Job was cancelled", "%(count)s Jobs were cancelled", count
        ),
        "job.stalled": ngettext("%(count)s Job stalled", "%(count)s Jobs stalled", count),
        "approval.requested": ngettext(
            "%(count)s approval was requested", "%(count)s approvals were requested", count
        ),
        # Not "decided", since a timeout is among them.
        "approval.decided": ngettext(
            "%(count)s approval has ended", "%(count)s approvals have ended", count
        ),
    }[delivery.type]


def _subject(delivery: Delivery) -> str:
    subject, data = _headline(delivery), delivery.payload["data"]
    if delivery.count == 1:
        subject = gettext("%(headline)s: %(workflow)s", headline=subject, workflow=data["workflow"])
    return join([gettext("[Test]"), subject]) if data["mode"] == Mode.TEST else subject


def _facts(delivery: Delivery) -> list[str]:
    data = delivery.payload["data"]
    facts: list[str] = [gettext("This is the latest of them:")] if delivery.count > 1 else []
    facts.append(gettext("Workflow: %(name)s", name=data["workflow"]))
    facts.append(gettext("Job: %(id)s", id=data["jobId"]))
    if "nodeId" in data:
        facts.append(gettext("Step: %(name)s", name=data["nodeId"]))
    if "errorCode" in data:
        facts.append(gettext("Error code: %(code)s", code=data["errorCode"]))
    if "decision" in data:
        facts.append(gettext("Outcome: %(code)s", code=data["decision"]))
    return facts


def _job_url(delivery: Delivery) -> str:
    """Return the address of the Job's page, or "" in a host project that has no console."""
    try:
        place = [delivery.payload["data"]["workspace"], delivery.job_id]
        return page_url("admin:ezflow-job", *place)
    except NoReverseMatch:
        return ""


def _job_that_keeps_mail(delivery: Delivery) -> UUID:
    """Choose the Job under which the local mailbox files the mail. Its own may be deleted."""
    if has_mail_server() or Job.objects.filter(id=delivery.job_id).exists():
        return delivery.job_id
    others = Job.objects.filter(workspace_id=delivery.workspace_id).order_by("-created_at")
    if newest := others.values_list("id", flat=True).first():
        return newest
    message = "The local mailbox keeps mail only with a Job, and all have been deleted."
    raise InvalidError("no_mail_server", message)
