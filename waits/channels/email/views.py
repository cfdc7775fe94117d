"""The pixel, the click redirect and the unsubscribe page. The budget refuses none of them."""

import base64
from http import HTTPStatus
from typing import Any

from django.db import transaction
from django.http import HttpResponse
from rest_framework.request import Request

from waits.channels.email.bot_detection import prefetch_reason, scanner_reason
from waits.channels.email.reports import Report, event_id, hit, store, store_event
from waits.channels.email.suppressions import Reason, reasons_against, resubscribe, suppress
from waits.channels.email.tracking_urls import CLICK, OPEN, UNSUBSCRIBE, read_ticket
from waits.events.messages import stage_event
from waits.models import Message
from waits.web.pages import PRIVATE_HEADERS, render_page
from workflows.api.base import OpenView
from workflows.db import clock
from workflows.db.statements import Param, Statement
from workflows.errors import NotFoundError
from workflows.workspaces.look import Look
from workflows.workspaces.models import Mode, Workspace

_CLEAR_GIF = base64.b64decode("R0lGODlhAQABAIAAAAAAAAAAACH5BAEAAAAALAAAAAABAAEAAAICRAEAOw==")
# The field that the Undo button's form posts, among others that every form gets.
_UNDO = b"undo=1"
_MESSAGE = Statement(Message.objects.select_related("workspace").filter(id=Param("id")))
_MAX_FORM_BYTES = 4096


def _message(id: str) -> Message | None:
    """Finds a message, unless its Job has been deleted."""
    return _MESSAGE.first(id=id)


class _TicketView(OpenView):
    http_method_names = ["get", "head"]

    def perform_authentication(self, request: Request) -> None:
        """Does nothing, since the ticket is the credential."""

    def handle_exception(self, exc: Exception) -> Any:
        if isinstance(exc, NotFoundError):
            return render_page(
                "ezflow/email/invalid.html",
                {"look": Look.plain(self.http_request)},
                HTTPStatus.NOT_FOUND,
            )
        return super().handle_exception(exc)

    @property
    def default_response_headers(self) -> dict[str, str]:
        return super().default_response_headers | PRIVATE_HEADERS

    @property
    def agent(self) -> str:
        return self.request.headers.get("User-Agent", "")

    def record(
        self, message: Message, stage: str, url: str | None = None, hint: str | None = None
    ) -> None:
        """Stores an open or a click. Like ones count once, which bounds what a mail can add."""
        is_head = self.request.method == "HEAD"
        reason = "It was a HEAD request." if is_head else prefetch_reason(self.agent) or hint
        id = event_id(message, stage, url, reason)
        store_event(message, hit(message, stage, id, url, reason).event, metered=False)


class PixelView(_TicketView):
    def get(self, request: Request, ticket: str) -> HttpResponse:
        [message_id] = read_ticket(OPEN, ticket)
        if message := _message(message_id):
            self.record(message, "opened")
        return HttpResponse(_CLEAR_GIF, content_type="image/gif")


class ClickView(_TicketView):
    def get(self, request: Request, ticket: str) -> HttpResponse:
        message_id, url, passed_scanners = read_ticket(CLICK, ticket)
        if message := _message(message_id):
            hint = scanner_reason(message, self.agent, clock.now()) if passed_scanners else None
            self.record(message, "clicked", url, hint)
        return HttpResponse(status=HTTPStatus.FOUND, headers={"Location": url})


class UnsubscribeView(_TicketView):
    """RFC 8058: a POST acts, with no cookie and no redirect. A GET only shows the page."""

    http_method_names = ["get", "head", "post"]

    def get(self, request: Request, ticket: str) -> HttpResponse:
        return self._page(ticket)

    def _page(self, ticket: str, *, undone: bool = False) -> HttpResponse:
        _, workspace_id, mode, address, sender, *language = read_ticket(UNSUBSCRIBE, ticket)
        workspace = Workspace.objects.filter(id=workspace_id).first()
        look = Look.of(workspace, *language) if workspace else Look.plain(self.http_request)
        done = Reason.UNSUBSCRIBED in reasons_against(workspace_id, mode, address)
        context = {"address": address, "sender": sender, "is_test": mode == Mode.TEST, "done": done}
        return render_page(
            "ezflow/email/unsubscribe.html", context | {"look": look, "undone": undone}
        )

    def post(self, request: Request, ticket: str) -> HttpResponse:
        message_id, workspace_id, mode, address, *_ = read_ticket(UNSUBSCRIBE, ticket)
        if not Workspace.objects.filter(id=workspace_id).exists():
            raise NotFoundError("link_not_found", "The workspace is gone.")
        # Any other body unsubscribes, whatever a mail program sends with its one click.
        if _UNDO in self.http_request.read(_MAX_FORM_BYTES).split(b"&"):
            resubscribe(workspace_id, mode, address)
            return self._page(ticket, undone=True)
        with transaction.atomic():
            suppress(workspace_id, mode, address, Reason.UNSUBSCRIBED)
            if message := _message(message_id):
                event = stage_event(message, "unsubscribed", id=event_id(message, "unsubscribed"))
                store([Report(message, event)], metered=False)
        return self._page(ticket)
