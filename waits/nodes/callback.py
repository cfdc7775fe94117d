import hmac
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any

from waits.nodes.callback_until import PAYLOAD, stored_until
from waits.nodes.link_wait import Addresses, LinkWaitNode, require_mailable
from waits.nodes.people import is_requester, people_required
from waits.nodes.wait_data import CallbackCall, CallbackData
from workflows.definition.fields import Condition, Late, Locals, Templated
from workflows.definition.graph import Graph
from workflows.definition.node import FieldDiagnostic, Node, Route, StepRun
from workflows.definition.outcomes import UNLABELLED, Pause
from workflows.definition.registry import register_node
from workflows.definition.requirements import NeedsConnection, Requirement
from workflows.definition.slots import Slot
from workflows.definition.values import to_json
from workflows.errors import InvalidError
from workflows.nodes.http import HttpRequest

CALLBACK = "callback"
CALLBACK_REQUEST = "callback_request"

# It is never stored: a placeholder is made and used within one run of its node.
_PLACEHOLDER_KEY = secrets.token_bytes()


@register_node("WAIT_FOR_CALLBACK")
class WaitForCallback(LinkWaitNode):
    """Sends a link by mail or in an HTTP request, and waits for the first POST to it."""

    recipients: Addresses | None = None
    """Each is mailed a link. Give this, `request` or both."""
    request: Annotated[HttpRequest, Locals("resume")] | None = None
    """A call that hands the link, `{{ resume.url }}`, to another system."""
    until: Annotated[Condition, Late, Locals(PAYLOAD)] | None = None
    """A condition on `payload`. A POST that fails it is acknowledged and recorded, and leaves the
    link good."""
    allow_requester: Templated[bool] = False
    """Mails the link to the Job's requester too, if they are among the recipients."""

    mode = "webhook"
    outputs = ("resumed", "timedOut", "mode", "payload", "receivedAt")

    def answered_routes(self) -> list[Route]:
        return [Route(frozenset({UNLABELLED}))]

    def check(self, graph: Graph) -> Iterator[FieldDiagnostic]:
        yield from super().check(graph)
        yield from self._check_until()
        if self.request is None:
            if self.recipients is None:
                message = "Give `recipients` or `request`, to say how the link is sent."
                yield FieldDiagnostic("", message)
            return
        for error in self.request.errors():
            yield FieldDiagnostic(f"request.{error.field}", error.message)
        read = _resume_references(self)
        if read - {(), ("url",)}:
            yield FieldDiagnostic("request", "There is only `resume.url`.")
        elif not read and self.recipients is None:
            message = "It never uses `{{ resume.url }}`, so nobody will be able to answer."
            yield FieldDiagnostic("request", message, warning=True)

    def requirements(self) -> Iterator[tuple[str, Requirement]]:
        yield from people_required("recipients", self.recipients, by_mail=True)
        if self.request and self.request.connection is not None:
            yield "request.connection", NeedsConnection.named(self.request.connection, ("http",))

    def _check_until(self) -> Iterator[FieldDiagnostic]:
        if self.until is None:
            return
        slot = _until_slot(self)
        if slot is None or all(path[0] != PAYLOAD for path in slot.template.references):
            message = "It must test what is posted, as in `payload.status == 'signed'`."
            yield FieldDiagnostic("until", message)
        elif self.request is None:
            message = "The mail's button posts an empty payload, so a press may never satisfy it."
            yield FieldDiagnostic("until", message, warning=True)

    def local_variables(self, run: StepRun) -> Mapping[str, Any]:
        return {"resume": {"url": f"{run.directory.base_url}/r/{_placeholder(run)}"}}

    def run(self, run: StepRun) -> Pause:
        if self.request is None and self.recipients is None:
            raise InvalidError("invalid_value", "recipients: Expected addresses, not null.")
        recipients = list(dict.fromkeys(self.recipients or ()))
        if recipients and not self.allow_requester:
            recipients = [address for address in recipients if not is_requester(run, address)]
            if not recipients and self.request is None:
                message = "Its only recipient is the requester, who needs `allowRequester: true`."
                raise InvalidError("excluded", message)
        require_mailable(run, recipients)
        deadline, question = self.question(run)
        data = CallbackData(message=self.message, retry=question["retry"], recipients=recipients)
        if self.request is not None:
            data["call"] = self._call(run, self.request)
            data["request"] = {"delivery": "pending", "attempts": 0, "error": None}
        if slot := _until_slot(run.graph.nodes[self.id]):
            data["until"] = stored_until(slot, run.variables)
        pause = self.pause(run, CALLBACK, deadline, data)
        return pause if recipients else replace(pause, communication_type="http")

    def _call(self, run: StepRun, request: HttpRequest) -> CallbackCall:
        call, placeholder = request.call(run, CALLBACK_REQUEST), _placeholder(run)
        uses_link = _resume_references(run.graph.nodes[self.id])
        if uses_link and placeholder not in to_json(call.request):
            message = "request: The link is not in it. Write `{{ resume.url }}` out unchanged."
            raise InvalidError("invalid_value", message)
        retry = self.retry.policy() if self.retry and not request.retry else call.retry
        return {"request": call.request, "placeholder": placeholder, "retry": vars(retry)}


def _placeholder(run: StepRun) -> str:
    """Make the stand-in for the link's token. No data can guess it, and no escaping alters it."""
    return "placeholder" + hmac.digest(_PLACEHOLDER_KEY, run.step_id.bytes, "sha256")[:12].hex()


def _until_slot(node: Node) -> Slot | None:
    return next((slot for slot in node.slots if slot.path == ("until",)), None)


def _resume_references(node: Node) -> set[tuple[str, ...]]:
    paths = (path for slot in node._source.slots for path in slot.template.references)
    return {path[1:2] for path in paths if path[0] == "resume"}
