"""What the caller of a `webhook` connection is told once its request has been stored."""

from dataclasses import dataclass
from http import HTTPStatus

from django.http import HttpRequest, HttpResponse, JsonResponse

from workflows.api.body_parsing import FORM
from workflows.api.waiting import wait_for_started_job
from workflows.definition.values import Json, to_json
from workflows.models import Job
from workflows.queue.error_handling import log_errors
from workflows.workspaces.connection_kinds import Incoming

JOB_HEADER = "EzFlow-Job-Id"
_WITHOUT_BODY = (HTTPStatus.NO_CONTENT, HTTPStatus.RESET_CONTENT)


@dataclass(frozen=True)
class Receipt:
    """Acknowledges a request, in a way that its vendor takes for a success."""

    request: HttpRequest
    scheme: str
    status: int
    # How many of its events or starts `if` left out.
    ignored: int

    def response(self, accepted: int, repeated: int, **more: Json) -> HttpResponse:
        if self.request.content_type == FORM:
            # Twilio reads the answer as instructions, and Slack would show it to the person.
            if self.scheme == "twilio":
                return HttpResponse("<Response/>", "text/xml")
            if self.scheme == "slack":
                return HttpResponse(content_type="text/plain")
        counts = {"accepted": accepted, "repeated": repeated}
        if self.ignored:
            counts["ignored"] = self.ignored
        return JsonResponse(counts | more, status=self.status)


def slack_handshake(incoming: Incoming, body: Json) -> HttpResponse | None:
    """Answer if this authentic request is one by which Slack tries out the URL."""
    if not isinstance(body, dict):
        return None
    if body.get("type") == "url_verification" and isinstance(body.get("challenge"), str):
        answer = _as_http(HTTPStatus.OK, body["challenge"])
    elif body.get("ssl_check") == "1":
        answer = HttpResponse()
    else:
        return None
    incoming.note.ignored("handshake", "Slack was trying out the URL, and got its answer.")
    return answer


def awaited_answer(receipt: Receipt, job: Job, is_new: bool, seconds: float) -> HttpResponse:
    """Wait for the Job's response. Without one, for whatever cause, answer with the receipt.

    The request is stored by now, and any other status would have the vendor take it for lost.
    """
    answer = None
    with log_errors("Answering a webhook"):
        wait_for_started_job(receipt.request, job, seconds)
        if response := job.response:
            answer = _as_http(response["status"], response["body"])
    answer = answer or receipt.response(
        int(is_new), int(not is_new), jobId=str(job.id), status=job.status
    )
    answer[JOB_HEADER] = str(job.id)
    if not is_new:
        answer["Idempotent-Replayed"] = "true"
    return answer


def _as_http(status: int, body: Json) -> HttpResponse:
    if body is None or status in _WITHOUT_BODY:
        body = ""
    is_text = isinstance(body, str)
    return HttpResponse(
        body if is_text else to_json(body),
        "text/plain; charset=utf-8" if is_text else "application/json",
        status,
        # The body may hold the caller's data, which no browser must take for a page.
        headers={"X-Content-Type-Options": "nosniff"},
    )
