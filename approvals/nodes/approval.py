from collections.abc import Collection, Iterator
from typing import Annotated, TypeAlias

from pydantic import Field

from approvals.nodes.base import MAX_EXCLUDED, ApprovalNode, Escalation
from approvals.nodes.form import detail_rows
from approvals.nodes.wait_data import MailApprovalData, Notify
from waits.nodes.link_wait import MAX_RECIPIENTS, LinkWaitNode
from waits.nodes.people import PersonOrGroup, TextOrObject, people_directory, people_required
from workflows.definition.fields import (
    Address,
    FreeText,
    ListOf,
    Templated,
    TemplatedJson,
)
from workflows.definition.files import Attachments, attached_files, why_not_savable
from workflows.definition.form_fields import FormFields, shape_of_form
from workflows.definition.graph import Graph
from workflows.definition.node import FieldDiagnostic, StepRun
from workflows.definition.outcomes import Pause
from workflows.definition.registry import register_node
from workflows.definition.requirements import Requirement
from workflows.definition.shapes import Shape
from workflows.definition.values import Json

APPROVAL = "approval"

_MailPerson: TypeAlias = Templated[Annotated[Address | PersonOrGroup, TextOrObject()]]
_MailPeople: TypeAlias = Templated[
    Annotated[ListOf[_MailPerson], Field(min_length=1, max_length=MAX_RECIPIENTS)]
]


class MailEscalation(Escalation):
    to: _MailPeople
    """Whom to ask as well."""


@register_node("WAIT_FOR_APPROVAL")
class WaitForApproval(ApprovalNode, LinkWaitNode):
    """Mails each approver a link to approve and one to reject."""

    approvers: _MailPeople
    """Addresses, `{group: NAME}` or `{user: ID}`. Each person gets one mail of their own."""
    exclude: Templated[Annotated[ListOf[_MailPerson], Field(max_length=MAX_EXCLUDED)]] = []
    """Who may not decide, besides the Job's requester."""
    escalate: MailEscalation | None = None
    """Asks more people if it is still open after a while."""
    details: Annotated[TemplatedJson, FreeText] = None
    """More to show on the page: labels with their values, or long text."""
    attachments: Attachments = []
    """Up to 20 files, to download from the page. The decision record keeps their digests."""
    fields: FormFields = []
    """A form for the approver to fill in. It adds the output `fields`. With a quorum, later
    voters approve the first one's values."""
    require_login: Templated[bool] = False
    """A link then works only for the member whom it was sent to, logged in."""
    notify: Templated[Notify] = "each"
    """`each` mails every request with its links. `digest` sends one mail for a burst, which leads
    to the inbox, and `none` sends nothing. These two need approvers who can log in."""

    mode = "approval"
    outputs = (
        *("resumed", "timedOut", "mode"),
        *("approved", "decision", "respondent", "comment", "decidedAt"),
    )

    def output_names(self) -> Collection[str]:
        return [*super().output_names(), *(["fields"] if self.fields else [])]

    def output_shapes(self) -> dict[str, Shape]:
        fields = {"fields": shape_of_form(self.fields)} if self.fields else {}
        return super().output_shapes() | fields

    def fixed_outputs(self, approved: bool) -> dict[str, Json]:
        return self.answered(approved=approved, decision="approve" if approved else "reject")

    def timeout_output(self) -> dict[str, Json]:
        return self.unanswered() | {"decision": None}

    def check(self, graph: Graph) -> Iterator[FieldDiagnostic]:
        yield from super().check(graph)
        yield from self.check_attachments()
        if self.notify == "none" and self.reminders:
            fix = 'Remove them, or write "notify: digest".'
            yield FieldDiagnostic("reminders", f'With "notify: none" they are never sent. {fix}')

    def requirements(self) -> Iterator[tuple[str, Requirement]]:
        yield from people_required("approvers", self.approvers, by_mail=True)
        if self.escalate:
            yield from people_required("escalate.to", self.escalate.to, by_mail=True)

    def check_attachments(self) -> Iterator[FieldDiagnostic]:
        if problem := why_not_savable(self.attachments):
            yield FieldDiagnostic("attachments", problem)

    def unanswered(self) -> dict[str, Json]:
        return super().unanswered() | {"approved": False}

    def run(self, run: StepRun) -> Pause:
        rules = self.voting_rules(run)
        people_directory(run).require_mailable([*rules.approvers, *rules.reserves])
        details = detail_rows(self.details)
        deadline, question = self.question(run)
        data: MailApprovalData = {
            **question,
            **self.voting_data(run, deadline, rules),
            "details": details,
            "attachments": attached_files(self.id, self.attachments, run),
            "fields": [field.as_json() for field in self.fields],
            "requireLogin": self.require_login,
            "notify": self.notify,
        }
        return self.pause(run, APPROVAL, deadline, data)
