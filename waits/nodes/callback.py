from waits.nodes.asking import Addresses, AskingNode
from workflows.definition.node import Route, StepRun
from workflows.definition.outcomes import UNLABELLED, Pause
from workflows.definition.registry import register_node

CALLBACK = "callback"


@register_node("WAIT_FOR_CALLBACK")
class WaitForCallback(AskingNode):
    """Mails each recipient a link, and waits for the first POST to one of them."""

    recipients: Addresses

    mode = "webhook"
    outputs = ("resumed", "timedOut", "mode", "payload", "receivedAt")

    def answered_routes(self) -> list[Route]:
        return [Route(frozenset({UNLABELLED}))]

    def run(self, run: StepRun) -> Pause:
        return self.ask(run, CALLBACK, self.recipients)
