from waits.nodes.asking import Addresses, AskingNode
from workflows.definition.node import Route, StepRun
from workflows.definition.outcomes import UNLABELLED, Pause
from workflows.definition.registry import register_node
from workflows.definition.values import Json

APPROVAL = "approval"

APPROVED = Route(frozenset({"approved", "answered", UNLABELLED}))
REJECTED = Route(
    frozenset({"rejected", "answered", UNLABELLED}),
    setback="a rejection",
    told_by=frozenset({"approved", "decision"}),
    fixes=('label the edge "approved" (or "answered", for either decision)',),
)


@register_node("WAIT_FOR_APPROVAL")
class WaitForApproval(AskingNode):
    """Mails each approver a link to approve and one to reject. The first decision wins."""

    approvers: Addresses

    mode = "approval"
    outputs = (
        *("resumed", "timedOut", "mode"),
        *("approved", "decision", "respondent", "comment", "decidedAt"),
    )

    def answered_routes(self) -> list[Route]:
        return [APPROVED, REJECTED]

    def unanswered(self) -> dict[str, Json]:
        return super().unanswered() | {"approved": False}

    def run(self, run: StepRun) -> Pause:
        return self.ask(run, APPROVAL, self.approvers)
