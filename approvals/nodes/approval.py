from dataclasses import replace
from typing import Annotated

from pydantic import Field

from approvals.nodes.base import MAX_EXCLUDED, ApprovalNode, Escalation
from waits.nodes.asking import Addresses, AskingNode, require_mailable
from workflows.definition.fields import Address, ListOf, Templated
from workflows.definition.node import StepRun
from workflows.definition.outcomes import Pause
from workflows.definition.registry import register_node
from workflows.definition.values import Json

APPROVAL = "approval"


class MailEscalation(Escalation):
    to: Addresses


@register_node("WAIT_FOR_APPROVAL")
class WaitForApproval(ApprovalNode, AskingNode):
    """Mails each approver a link to approve and one to reject."""

    approvers: Addresses
    exclude: Templated[Annotated[ListOf[Templated[Address]], Field(max_length=MAX_EXCLUDED)]] = []
    escalate: MailEscalation | None = None

    mode = "approval"
    outputs = (
        *("resumed", "timedOut", "mode"),
        *("approved", "decision", "respondent", "comment", "decidedAt"),
    )

    def unanswered(self) -> dict[str, Json]:
        return super().unanswered() | {"approved": False}

    def run(self, run: StepRun) -> Pause:
        panel = self.panel()
        require_mailable(run, map(str, (*panel.approvers, *panel.reserves)))
        pause = self.pause(run, APPROVAL)
        return replace(pause, data=pause.data | self.rules(run, pause.deadline))
