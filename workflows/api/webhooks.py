"""Every connection's `webhookUrl`."""

import logging
import traceback
from http import HTTPStatus

from django.core.exceptions import BadRequest, SuspiciousOperation
from django.http import HttpResponseBase
from django.http.multipartparser import MultiPartParserError
from rest_framework.request import Request
from rest_framework.response import Response

from workflows.api.base import OpenView
from workflows.api.compression import content_encodings
from workflows.api.problems import HttpError
from workflows.api.request_bodies import decompress_preloaded_body, preload_body
from workflows.errors import EzFlowError, InvalidError, NotFoundError
from workflows.workspaces.connection_kinds import MAX_WEBHOOK_BYTES, ConnectionKind, Incoming
from workflows.workspaces.connections import has_webhook, settings_of
from workflows.workspaces.models import Connection

logger = logging.getLogger(__name__)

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


class HookView(OpenView):
    http_method_names = ["get", "post"]
    challenge = ConnectionKind.challenge

    def post(self, request: Request, public_id: str) -> HttpResponseBase:
        connection = _find(public_id)
        kind = settings_of(connection)
        self.headers["Allow"] = allowed = ", ".join(kind.webhook_methods)
        if request.method not in kind.webhook_methods:
            raise HttpError(405, "method_not_allowed", f"This path takes {allowed}.")
        preload_body(self.http_request, kind.max_body_bytes)
        incoming = Incoming(connection, self.http_request)
        self.challenge = kind.challenge
        if not (_is_authentic(kind, incoming) or _is_authentic_decompressed(kind, incoming)):
            message = "The request's signature or credentials are missing, wrong or too old."
            raise HttpError(401, "unauthenticated", message)
        decompress_preloaded_body(self.http_request, kind.max_body_bytes)
        return _receive(kind, incoming)

    get = post

    def handle_exception(self, exc: Exception) -> Response:
        response = super().handle_exception(exc)
        if response.status_code == HTTPStatus.UNAUTHORIZED:
            response["WWW-Authenticate"] = self.challenge
        return response


def _find(public_id: str) -> Connection:
    connection = Connection.objects.select_related("workspace").filter(public_id=public_id).first()
    if connection is None or not has_webhook(connection):
        raise NotFoundError("not_found", "There is no webhook at this address.")
    return connection


def _is_authentic(kind: ConnectionKind, incoming: Incoming) -> bool:
    try:
        return kind.is_authentic(incoming)
    except _MALFORMED:
        return False


def _is_authentic_decompressed(kind: ConnectionKind, incoming: Incoming) -> bool:
    """Check a compressed body once more, since some senders sign before they compress."""
    if not content_encodings(incoming.request):
        return False
    try:
        # The sender is not known yet, so no kind's higher limit applies.
        decompress_preloaded_body(incoming.request, min(kind.max_body_bytes, MAX_WEBHOOK_BYTES))
    except EzFlowError as error:
        message = f"The request's signature or credentials were not confirmed. {error.message}"
        raise HttpError(401, "unauthenticated", message) from None
    return _is_authentic(kind, incoming)


def _receive(kind: ConnectionKind, incoming: Incoming) -> HttpResponseBase:
    name = incoming.connection.kind
    try:
        return kind.receive(incoming)
    except _MALFORMED as error:
        frames = "".join(traceback.format_tb(error.__traceback__))
        logger.warning("A %s webhook was unreadable: %s\n%s", name, type(error).__name__, frames)
    raise InvalidError("invalid_webhook", f"The body is not what a {name} webhook sends.")
