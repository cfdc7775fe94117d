"""Every error leaves the API as an RFC 9457 problem with a stable `code`."""

import logging
import traceback
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, NotRequired

from django.core.signals import got_request_exception
from django.db import InterfaceError, OperationalError
from typing_extensions import TypedDict

from workflows.budget_refusals import record_refusal
from workflows.db.errors import describe_error
from workflows.definition.values import Json
from workflows.errors import EzFlowError, OverBudgetError
from workflows.translation import gettext
from workflows.workspaces.budget import RefusedSpendingError

if TYPE_CHECKING:
    from rest_framework.response import Response

logger = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"


class Problem(TypedDict):
    type: str
    title: str
    status: int
    code: str
    detail: str
    errors: NotRequired[list[dict[str, Json]]]


class HttpError(EzFlowError):
    """An error that only makes sense over HTTP."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(code, message)
        self.status = status


def problem_response(exception: Exception, context: dict[str, Any]) -> "Response":
    # Workers import this module for `HttpError`, and have no use for DRF.
    from rest_framework.response import Response

    error = exception if isinstance(exception, EzFlowError) else _report(exception, context)
    problem = Problem(
        type="about:blank",
        title=HTTPStatus(error.status).phrase,
        status=error.status,
        code=error.code,
        detail=error.message,
    )
    response = Response({**error.extra, **problem}, error.status, content_type=MEDIA_TYPE)
    if isinstance(error, OverBudgetError):
        response["Retry-After"] = error.retry_after
    if isinstance(error, RefusedSpendingError):
        record_refusal(error.refusal)
    if error.code == "database_unavailable":
        response["Retry-After"] = 5
    if error.status == HTTPStatus.UNAUTHORIZED:
        response["WWW-Authenticate"] = "Bearer"
    return response


def _report(exception: Exception, context: dict[str, Any]) -> HttpError:
    # The exception's message may hold run data, so only its type and frames are logged.
    frames = "".join(traceback.format_tb(exception.__traceback__))
    logger.error("%s in %s\n%s", describe_error(exception), type(context["view"]).__name__, frames)
    if isinstance(exception, OperationalError | InterfaceError):
        return HttpError(
            503, "database_unavailable", gettext("The database did not answer. Try again.")
        )
    got_request_exception.send(sender=None, request=context["view"].http_request)
    return HttpError(
        500, "internal_error", gettext("The server failed to answer. Its log has the details.")
    )
