"""WAIT_FOR_CALLBACK once it waits: whatever is POSTed to its link is the answer."""

from waits.ending import Outcome, answering, end_waits
from waits.kinds import register_wait_kind
from waits.links.asking import AskingWait, Button
from waits.links.kinds import Page, register_link_kind
from waits.links.recipients import RecipientLink, mark_answered
from waits.models import CommWaitPool, Link, Recipient
from waits.nodes.callback import CALLBACK, WaitForCallback
from workflows.definition.outcomes import Done
from workflows.definition.values import Json, format_time
from workflows.engine.ledger import Ledger


def answer_callback(ledger: Ledger, wait: CommWaitPool, payload: Json, actor: str) -> None:
    """Call it under `answering`."""
    ledger.note(wait.job, "callback_received", wait, actor=actor)
    output = WaitForCallback.answered(payload=payload, receivedAt=format_time(ledger.now))
    end_waits(ledger, [(wait, Done(output))], Outcome.ANSWERED)


class CallbackWait(AskingWait):
    headline = "Confirmation requested"
    asks = "asks for your confirmation"
    buttons = (Button("Confirm"),)


class CallbackLink(RecipientLink):
    template = "ezflow/links/callback.html"

    def act(self, link: Link, target: Recipient, answer: Json) -> Page:
        receipt = self.receipt(link, target)
        with answering(target.wait) as (ledger, wait):
            mark_answered(ledger, wait, target.address)
            answer_callback(ledger, wait, answer, target.address)
        return receipt


register_wait_kind(CALLBACK, CallbackWait())
register_link_kind(CALLBACK, CallbackLink())
