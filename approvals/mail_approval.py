"""The wait of WAIT_FOR_APPROVAL: its mail, and the two links in it."""

from collections.abc import Sequence
from contextlib import suppress

from django.urls import reverse

from approvals.answers import options_of
from approvals.attachments import attachment
from approvals.forms import Answer, action_for, inputs_for, read_answer, receipt_for, request_for
from approvals.kinds import VotingWait, pending_escalation, rules_of
from approvals.models import Decision, Vote
from approvals.nodes.approval import APPROVAL, WaitForApproval
from approvals.nodes.wait_data import MailApprovalData
from approvals.notify.modes import ask_in_inbox, no_login_reason, notify_of, without_login
from approvals.voting import cast_vote
from waits.ending import answer_and_advance
from waits.kinds import register_wait_kind
from waits.links.delivery import Delivery
from waits.links.kinds import Holder, Page, register_link_kind
from waits.links.link_mail import Button, LinkWait, asked_too_late
from waits.links.recipient_link import RecipientLink
from waits.models import CommWaitPool, Link, Recipient
from waits.recipients.people_wait import Occasion
from waits.recipients.readable_names import readable_name
from waits.stored_data import read_data
from workflows.definition.values import Json, format_time
from workflows.engine import JobTransaction
from workflows.errors import InvalidError, UnreadableError
from workflows.files.file import File
from workflows.translation import gettext

_MORE_DETAILS = gettext("There are more details on the page.")
_ATTACHMENTS = gettext("There are files to download on the page.")
_NOT_A_MEMBER = gettext(
    "It needs a login, and you are not a member yet. Ask to be added to the workspace."
)


class ApprovalWait(VotingWait, LinkWait):
    headline = gettext("Approval requested")
    buttons = (
        Button(gettext("Approve"), Decision.APPROVE),
        Button(gettext("Reject"), Decision.REJECT),
    )

    def buttons_for(self, wait: CommWaitPool) -> Sequence[Button]:
        return [*self.buttons, *(Button(label, id) for id, label in options_of(wait).items())]

    def introduction(self, workspace: str) -> str:
        return gettext('The workspace "%(workspace)s" asks for your approval.', workspace=workspace)

    def ask(
        self,
        tx: JobTransaction,
        wait: CommWaitPool,
        recipients: Sequence[Recipient],
        occasion: Occasion,
    ) -> None:
        if notify_of(wait) == "each":
            super().ask(tx, wait, recipients, occasion)
        else:
            ask_in_inbox(tx, wait, recipients, occasion)

    def tell_replaced(
        self, tx: JobTransaction, wait: CommWaitPool, recipient: Recipient, actor: str
    ) -> bool:
        return notify_of(wait) != "none" and super().tell_replaced(tx, wait, recipient, actor)

    def describe_recipient(self, recipient: Recipient) -> dict[str, Json]:
        described = super().describe_recipient(recipient)
        if described["delivery"] in (Delivery.PENDING, "dropped") and (
            not recipient.address or _is_silent(recipient.wait)
        ):
            described["delivery"] = "none"
        return described

    def shown(self, wait: CommWaitPool) -> dict[str, Json]:
        data = read_data(wait, MailApprovalData)
        files = {"attachments": data["attachments"]} if data.get("attachments") else {}
        return super().shown(wait) | files | {"details": data["details"], "fields": data["fields"]}

    def notes(self, recipient: Recipient) -> list[str]:
        wait = recipient.wait
        quorum = rules_of(wait).quorum
        several = gettext("%(count)s people must approve. One rejection ends it.", count=quorum)
        delegator = readable_name(recipient.on_behalf_of)
        notes = {
            gettext("You are asked as the delegate of %(person)s.", person=delegator): delegator,
            several: quorum > 1,
            _MORE_DETAILS: read_data(wait, MailApprovalData)["details"],
            _ATTACHMENTS: read_data(wait, MailApprovalData).get("attachments"),
            _NOT_A_MEMBER: _cannot_log_in(recipient),
        }
        return [note for note, applies in notes.items() if applies]

    def answers_needed(self, wait: CommWaitPool) -> int:
        return self.quorum(wait) - len(pending_escalation(wait, wait.recipients.all()))

    def obstacle(self, recipient: Recipient) -> str | None:
        if _cannot_log_in(recipient):
            return f"{recipient} is not a member, and the approval needs a login."
        notify = notify_of(recipient.wait)
        if notify != "each" and without_login(recipient.wait, [recipient]):
            return no_login_reason(recipient)
        return asked_too_late(recipient) if notify == "none" else super().obstacle(recipient)

    def output(self, vote: Vote) -> dict[str, Json]:
        return WaitForApproval.answered(
            approved=vote.approves,
            decision=str(vote.decision),
            respondent=vote.person,
            comment=vote.comment,
            decidedAt=format_time(vote.decided_at),
            **({"fields": vote.fields} if vote.fields else {}),
        )


def _cannot_log_in(recipient: Recipient) -> bool:
    """Tells whether the approval needs a login that this recipient does not have."""
    wait = recipient.wait
    needs_login = read_data(wait, MailApprovalData)["requireLogin"]
    return needs_login and bool(without_login(wait, [recipient]))


def _is_silent(wait: CommWaitPool) -> bool:
    """Tells whether it has `notify: none`. A list of waits must not fail for a missing key."""
    with suppress(UnreadableError):
        return notify_of(wait) == "none"
    return False


class ApprovalLink(RecipientLink):
    template = "ezflow/approvals/decide.html"

    def holder(self, link: Link, target: Recipient) -> Holder | None:
        if not read_data(target.wait, MailApprovalData)["requireLogin"]:
            return None
        page = reverse("ezflow-inbox-request", args=[target.wait_id])
        return Holder(target.address, page, target.user if target.is_host_user else "")

    def page(self, link: Link, target: Recipient) -> Page:
        return self.page_after_error(link, target, None, ())

    def page_after_error(self, link: Link, target: Recipient, typed: Json, errors: Json) -> Page:
        inputs = inputs_for(target.wait, typed, errors) if link.action == Decision.APPROVE else []
        context = request_for(target) | action_for(target.wait, link.action) | {"inputs": inputs}
        return Page(self.template, context | {"files_by_link": True})

    def attachment(self, link: Link, target: Recipient, id: str) -> File:
        return attachment(target.wait, id)

    def read(self, link: Link, target: Recipient, body: Json) -> Answer:
        if not isinstance(body, dict):
            raise InvalidError("invalid_body", 'Send a form or a JSON object, with "comment".')
        # The link decides. A program that says otherwise has picked the wrong one.
        if body.get("decision", link.action) != link.action:
            raise InvalidError("wrong_link", f"This link can only {link.action}.")
        return read_answer(target.wait, link.action, body)

    def act(self, link: Link, target: Recipient, answer: Answer) -> Page:
        decision, comment, fields = link.action, answer.comment, answer.fields
        receipt = Page(self.template, receipt_for(target, decision, answer))
        answer_and_advance(
            target.wait,
            lambda tx, wait: cast_vote(tx, wait, target.person, decision, "link", comment, fields),
        )
        return receipt


register_wait_kind(APPROVAL, ApprovalWait())
register_link_kind(APPROVAL, ApprovalLink())
