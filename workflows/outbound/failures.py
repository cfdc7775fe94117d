"""Turns a failed call into an `EffectError`, which says whether it is safe to retry."""

import http.client
import ssl
from collections.abc import Mapping
from http import HTTPStatus

from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from workflows.engine.effects import (
    OUTCOME_UNKNOWN,
    EffectError,
    FailureKind,
    Pushback,
)

# A gateway may have passed the request on, and got no answer. The last two are Cloudflare's.
_LOST_AT_GATEWAY = (HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT, 520, 524)
_PUSHBACKS: dict[int, Pushback] = {
    HTTPStatus.TOO_MANY_REQUESTS: Pushback.THROTTLED,
    HTTPStatus.SERVICE_UNAVAILABLE: Pushback.DOWN,
}


def status_error(
    who: str, status: int, headers: Mapping[str, str], said: str = "", *, only_reads: bool = False
) -> EffectError:
    """Build the error for a status outside 2xx. `said` must hold no secret."""
    code = "http_error"
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        failure_kind = FailureKind.UNSENT
    elif status in _LOST_AT_GATEWAY and not only_reads:
        failure_kind, code = FailureKind.CUT_OFF, OUTCOME_UNKNOWN
    elif status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.REQUEST_TIMEOUT:
        failure_kind = FailureKind.TRANSIENT
    else:
        failure_kind = FailureKind.PERMANENT
    message = f"{who} answered {status} {http.client.responses.get(status, '')}".strip() + "."
    if 300 <= status < 400:
        message += " Redirects are not followed."
    message, pushback = f"{message} {said}".strip(), _PUSHBACKS.get(status)
    return EffectError(failure_kind, code, message, retry_after(headers), pushback=pushback)


def provider_error(
    who: str, status: int, headers: Mapping[str, str], said: str = ""
) -> EffectError:
    """Build a `status_error` for a messaging provider, whose 503 means that it took no message.

    An unknown partner's 503 may come after it has acted.
    """
    error = status_error(who, status, headers, said)
    if status == HTTPStatus.SERVICE_UNAVAILABLE:
        error.failure_kind = FailureKind.UNSENT
    return error


def retry_after(headers: Mapping[str, str]) -> float:
    try:
        return Retry(retry_after_max=24 * 3600).parse_retry_after(headers.get("Retry-After", "0"))
    except (InvalidHeader, ValueError, OverflowError):
        return 0


def no_connection(who: str, error: OSError) -> EffectError:
    if isinstance(error, ssl.SSLCertVerificationError):
        cause = f"its certificate is not trusted ({error.verify_message.rstrip('.')})"
    elif isinstance(error, ssl.SSLError):
        cause = "TLS could not be set up"
    else:
        cause = error.strerror or "it timed out"
    message = f"Could not connect to {who}: {cause}."
    return EffectError(FailureKind.UNSENT, "connection_failed", message, pushback=Pushback.DOWN)
