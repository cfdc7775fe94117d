"""Sending EzFlow's own mail through the Django mail backend that EZFLOW_EMAIL_BACKEND names."""

import smtplib
import socket
import ssl
from collections.abc import Iterator
from contextlib import suppress
from email import message_from_bytes
from email.message import EmailMessage, MIMEPart
from email.mime.image import MIMEImage
from email.policy import default as default_policy
from typing import Any

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.mail import EmailMultiAlternatives
from django.utils.module_loading import import_string

from waits.channels.email.compose import Mail, one_line
from waits.channels.email.smtp_errors import Stage, classify
from workflows.engine.effects import EffectError, FailureKind, Pushback, before_call
from workflows.outbound.failures import provider_error
from workflows.workspaces.logos import Logo

_TIMEOUT_SECONDS = 30
_MAX_CAUSES = 10
_WHO = "The mail backend's service"


def load_backend() -> Any:
    """Build the backend, without connecting it. It raises whatever its import or class does."""
    backend_class = import_string(settings.EZFLOW_EMAIL_BACKEND)
    if not hasattr(backend_class, "send_messages"):
        raise ImproperlyConfigured("It is not a Django mail backend: it has no `send_messages`.")
    # Django 6.1 builds backends with an alias, and then they read none of its EMAIL_* settings.
    alias = {"alias": "ezflow"} if django.VERSION >= (6, 1) else {}
    backend = backend_class(**alias, **settings.EZFLOW_EMAIL_BACKEND_OPTIONS)
    # Django's SMTP backend would wait for ever for a silent server.
    if getattr(backend, "timeout", _TIMEOUT_SECONDS) is None:
        backend.timeout = _TIMEOUT_SECONDS
    return backend


def send_by_backend(mail: Mail, source: bytes) -> None:
    """Send a mail, whose composed form is `source`. Raises `EffectError` if that fails."""
    message, backend, stage = _ComposedMessage(mail, source), None, Stage.OPENING
    try:
        # One for each mail, since backends need not be safe to share between threads.
        backend = load_backend()
        backend.open()
        before_call()
        stage = Stage.CONTENT
        sent = backend.send_messages([message])
    except EffectError:
        raise
    except Exception as error:
        raise _classify(error, stage) from None
    finally:
        # By now the mail has left or failed, and an error here changes neither.
        with suppress(Exception):
            if backend:
                backend.close()
    if sent == 0:
        cause = "The mail backend sent nothing, and gave no reason."
        raise EffectError(FailureKind.TRANSIENT, "mail_backend_error", cause)


class _Mime(EmailMessage):
    def as_bytes(
        self, unixfrom: bool = False, policy: Any = None, linesep: str | None = None
    ) -> bytes:
        """Also take `linesep`, which backends that were written for Django 5 pass."""
        policy = policy or self.policy
        return super().as_bytes(unixfrom, policy.clone(linesep=linesep or policy.linesep))


class _ComposedMessage(EmailMultiAlternatives):
    """Has its parts, for backends that call an API, and its signed bytes, for those that relay."""

    def __init__(self, mail: Mail, source: bytes) -> None:
        self._source = source
        composed = self.message()
        super().__init__(
            subject=one_line(mail.subject),
            body=mail.text,
            from_email=str(composed["From"]),
            to=[mail.to],
            headers={"Message-ID": str(composed["Message-ID"]), **mail.headers},
        )
        self.encoding = "utf-8"
        if mail.html:
            self.attach_alternative(mail.html, "text/html")
        if (logo := mail.look.logo) and f"cid:{logo.content_id}" in mail.html:
            self.attach(_inline_image(logo))

    def message(self, *, policy: Any = default_policy) -> Any:
        source = self._source.replace(b"\r\n", b"\n")
        return message_from_bytes(source, _Mime, policy=policy.clone(refold_source="none"))


def _inline_image(logo: Logo) -> Any:
    maintype, subtype = logo.content_type.split("/")
    image: MIMEImage | MIMEPart
    if django.VERSION < (6, 0):
        image = MIMEImage(logo.content, subtype)
    else:
        image = MIMEPart()
        image.set_content(logo.content, maintype, subtype)
    image["Content-ID"] = f"<{logo.content_id}>"
    image.add_header("Content-Disposition", "inline", filename=f"logo.{subtype}")
    return image


def _classify(error: Exception, stage: Stage) -> EffectError:
    """Judge a backend's error by its causes. Its words are left out: they may quote the links."""
    name = type(error).__name__
    for cause in _causes(error):
        if isinstance(cause, smtplib.SMTPException | ssl.SSLCertVerificationError):
            return classify(cause, stage)
        if refusal := _http_refusal(cause):
            return refusal
        if isinstance(cause, ConnectionRefusedError | socket.gaierror):
            stage = Stage.OPENING
    if stage is Stage.OPENING:
        message = f"The mail backend could not connect ({name})."
        return EffectError(
            FailureKind.UNSENT, "mail_backend_unreachable", message, pushback=Pushback.DOWN
        )
    message = f"The mail backend failed ({name})."
    return EffectError(FailureKind.TRANSIENT, "mail_backend_error", message)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(_MAX_CAUSES):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _http_refusal(error: BaseException) -> EffectError | None:
    """Read the HTTP status in an error of requests, httpx, anymail, botocore or urllib."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        is_throttling = "Throttl" in str(response.get("Error", {}).get("Code"))
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        status, headers = 429 if is_throttling else status, None
    else:
        answer = error if response is None else response
        status = getattr(answer, "status_code", None) or getattr(answer, "status", None)
        headers = getattr(answer, "headers", None)
    if isinstance(status, int) and status >= 400:
        return provider_error(_WHO, status, headers or {})
    return None
