"""Every connection's `webhookUrl`."""

import logging
import traceback
from http import HTTPStatus
from typing import Any

from django.core.exceptions import BadRequest, SuspiciousOperation
from django.http import HttpResponseBase
from django.http.multipartparser import MultiPartParserError
from rest_framework.request import Request
from rest_framework.response import Response

from workflows.api.base import OpenView
from workflows.api.compression import content_encodings
from workflows.api.problems import HttpError
from workflows.api.request_bodies import decompress_preloaded_body, preload_body
from workflows.api.webhook_log import record_request
from workflows.db.sql import reconnecting
from workflows.db.statements import Param, Statement
from workflows.errors import InvalidError, NotFoundError
from workflows.workspaces.connection_kinds import ConnectionKind, Incoming, RequestNote
from workflows.workspaces.connections import has_webhook, settings_of
from workflows.workspaces.models import Connection

logger = logging.getLogger(__name__)

MAX_WEBHOOK_BYTES = 10 * 1024 * 1024

# What parsers, and providers' libraries, raise on a request of the wrong shape.
_MALFORMED = (
    ArithmeticError,
    AttributeError,
    BadRequest,
    LookupError,
    MultiPartParserError,
    RecursionError,
    SuspiciousOperation,
    TypeError,
    ValueError,
)
_CONNECTION = Statement(
    Connection.objects.select_related("workspace").filter(public_id=Param("public_id"))
)


class HookView(OpenView):
    http_method_names = ["get", "post"]

    # Both are known once the connection has been found and read.
    kind: ConnectionKind | None = None
    incoming: Incoming

    def post(self, request: Request, public_id: str) -> HttpResponseBase:
        connection = _find(public_id)
        self.incoming = incoming = Incoming(connection, self.http_request)
        self.kind = kind = settings_of(connection)
        self.headers["Allow"] = allowed = ", ".join(kind.webhook_methods)
        if request.method not in kind.webhook_methods:
            raise HttpError(405, "method_not_allowed", f"This path takes {allowed}.")
        if not (_is_authentic if kind.reads_own_body else _read_and_authenticate)(kind, incoming):
            # The sender is not told which: that is in the log.
            message = "The request's signature or credentials are missing, wrong or too old."
            raise HttpError(401, "unauthenticated", message)
        # A compressed request may have failed one check before it passed the other.
        incoming.note.taken(RequestNote.reason)
        return _receive(kind, incoming)

    get = post

    def handle_exception(self, exc: Exception) -> Response:
        response = super().handle_exception(exc)
        if self.kind is None:
            return response
        if response.status_code == HTTPStatus.UNAUTHORIZED:
            response["WWW-Authenticate"] = self.kind.www_authenticate()
            if self.incoming.note.outcome == "refused":
                return response
        self.incoming.note.refused(response.data["code"], response.data["detail"])
        return response

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        # The log is in the database, so the sender would wait for that to fail a second time.
        if self.kind and self.incoming.note.code != "database_unavailable":
            record_request(self.kind, self.incoming, response.status_code)
        return super().finalize_response(request, response, *args, **kwargs)


def _find(public_id: str) -> Connection:
    connection = reconnecting(lambda: _CONNECTION.first(public_id=public_id))
    if connection is None or not has_webhook(connection):
        raise NotFoundError("not_found", "There is no webhook at this address.")
    return connection


def _is_authentic(kind: ConnectionKind, incoming: Incoming) -> bool:
    try:
        return kind.is_authentic(incoming)
    except _MALFORMED:
        return False


def _read_and_authenticate(kind: ConnectionKind, incoming: Incoming) -> bool:
    """Load the body, decompressed. Senders sign it either before they compress it or after."""
    request = incoming.request
    preload_body(request, MAX_WEBHOOK_BYTES)
    is_authentic = _is_authentic(kind, incoming)
    if not content_encodings(request):
        return is_authentic
    decompress_preloaded_body(request, MAX_WEBHOOK_BYTES)
    return is_authentic or _is_authentic(kind, incoming)


def _receive(kind: ConnectionKind, incoming: Incoming) -> HttpResponseBase:
    name = incoming.connection.kind
    try:
        return kind.receive(incoming)
    except _MALFORMED as error:
        frames = "".join(traceback.format_tb(error.__traceback__))
        logger.warning("A %s webhook was unreadable: %s\n%s", name, type(error).__name__, frames)
    raise InvalidError("invalid_webhook", f"The body is not what a {name} webhook sends.")
