"""WAIT_FOR_APPROVAL once it waits: the mail, and the two links in it."""

from approvals.kinds import VotingWait, panel_of, reserves_to_come
from approvals.models import Decision, Vote
from approvals.nodes.approval import APPROVAL, WaitForApproval
from approvals.voting import MAX_COMMENT_LENGTH, cast_vote, clean_comment
from waits.ending import answering
from waits.kinds import register_wait_kind
from waits.links.asking import AskingWait, Button
from waits.links.kinds import Page, register_link_kind
from waits.links.recipients import RecipientLink
from waits.models import CommWaitPool, Link, Recipient
from workflows.definition.values import Json, format_time
from workflows.errors import InvalidError


class ApprovalWait(VotingWait, AskingWait):
    headline = "Approval requested"
    asks = "asks for your approval"
    buttons = (Button("Approve", Decision.APPROVE), Button("Reject", Decision.REJECT))

    def answers_needed(self, wait: CommWaitPool) -> int:
        return panel_of(wait).quorum - len(reserves_to_come(wait, wait.recipients.all()))

    def output(self, wait: CommWaitPool, vote: Vote) -> dict[str, Json]:
        return WaitForApproval.answered(
            approved=vote.approves,
            decision=str(vote.decision),
            respondent=vote.person,
            comment=vote.comment,
            decidedAt=format_time(vote.decided_at),
        )


class ApprovalLink(RecipientLink):
    template = "ezflow/approvals/decide.html"

    def page(self, link: Link, target: Recipient) -> Page:
        page = super().page(link, target)
        return Page(page.template, page.context | {"comment_limit": f"{MAX_COMMENT_LENGTH:,}"})

    def read(self, link: Link, target: Recipient, body: Json) -> str:
        if not isinstance(body, dict):
            raise InvalidError("invalid_body", 'Send a form or a JSON object, with "comment".')
        # The link decides. A program that says otherwise has picked the wrong one.
        if body.get("decision", link.action) != link.action:
            raise InvalidError("wrong_link", f"This link can only {link.action}.")
        return clean_comment(body.get("comment"))

    def act(self, link: Link, target: Recipient, answer: str) -> Page:
        receipt = self.receipt(link, target, comment=answer)
        with answering(target.wait) as (ledger, wait):
            cast_vote(ledger, wait, target.person, Decision(link.action), "link", answer)
        return receipt


register_wait_kind(APPROVAL, ApprovalWait())
register_link_kind(APPROVAL, ApprovalLink())
