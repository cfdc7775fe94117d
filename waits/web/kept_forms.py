"""Keeping what was typed in a form whose login had lapsed, to be sent after the next login.

It is stored as an unsent `FormSubmission`, under a key that only the browser has, in a cookie.
"""

import base64
import json
import re
import secrets
from collections.abc import Callable
from functools import wraps
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qs, urlsplit

from django.conf import settings
from django.contrib.auth import REDIRECT_FIELD_NAME
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.http import urlencode
from django.views.decorators.csrf import csrf_protect
from django.views.decorators.debug import sensitive_variables
from django.views.decorators.http import require_safe

from waits.models.forms import KEEP_RESPONSE, FormSubmission
from waits.web.pages import is_browser, render_notice, render_page
from workflows.db import clock
from workflows.db.encryption import seal, unseal
from workflows.errors import UnreadableError
from workflows.translation import gettext

# Anyone can post a form without a login, so what is kept for such visitors is bounded.
MAX_BYTES = 2 * 2**20
MAX_KEPT = 200

_COOKIE = "ezflow_form_key"
# Marks the rows of this module, in place of a digest.
_UNSENT = "unsent"
# Fields that are sent again, but are not shown: they are secret, or nobody typed them.
_NOT_SHOWN = re.compile("password|secret|token|key|header|^settings|^shown|^base$", re.IGNORECASE)

Fields = list[tuple[str, str]]


def keeps_what_was_typed(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Wrap a view that requires a login, so that a form which it turns away is not lost."""

    @wraps(view)
    def wrapper(request: HttpRequest, **arguments: Any) -> HttpResponse:
        response = view(request, **arguments)
        is_turned_away = response.has_header("Location") and not request.user.is_authenticated
        if request.method == "POST" and is_turned_away and is_browser(request):
            # Another site's form must not be offered to the person as their own.
            return csrf_protect(_keep)(request, response)
        return response

    return wrapper


@sensitive_variables()
def _keep(request: HttpRequest, to_login: HttpResponse) -> HttpResponse:
    """Store the form, and make the login lead to its page instead of to an empty form."""
    form = {"url": request.get_full_path(), "fields": posted_fields(request)}
    content = json.dumps(form | {"had_files": bool(request.FILES)}).encode()
    login = urlsplit(to_login["Location"])
    query = parse_qs(login.query)
    FormSubmission.forget_responses()
    kept = FormSubmission.objects.filter(fields_digest=_UNSENT, encrypted_response__isnull=False)
    if REDIRECT_FIELD_NAME not in query or len(content) > MAX_BYTES or kept.count() >= MAX_KEPT:
        return to_login
    id, key = secrets.token_hex(16), secrets.token_hex(32)
    FormSubmission.objects.create(
        id=id,
        fields_digest=_UNSENT,
        created_at=clock.now(),
        encrypted_response=seal(content, id, _keys(key)),
    )
    page = reverse("ezflow-kept-form", args=[id])
    query[REDIRECT_FIELD_NAME] = [page]
    to_login["Location"] = login._replace(query=urlencode(query, doseq=True)).geturl()
    to_login.set_cookie(
        _COOKIE,
        key,
        max_age=KEEP_RESPONSE,
        path=page,
        secure=settings.EZFLOW_BASE_URL.startswith("https:"),
        httponly=True,
        samesite="Lax",
    )
    return to_login


def _keys(key: str) -> list[str]:
    return [base64.urlsafe_b64encode(bytes.fromhex(key)).decode()]


@require_safe
@login_required
@csrf_protect
@sensitive_variables()
def kept_form(request: HttpRequest, id: str) -> HttpResponse:
    """Show a kept form, with a button that sends it to where it was going."""
    recent = FormSubmission.objects.filter(created_at__gt=clock.now() - KEEP_RESPONSE)
    row = recent.filter(id=id, fields_digest=_UNSENT).first()
    sealed = bytes(row.encrypted_response or b"") if row else b""
    try:
        form = json.loads(unseal(sealed, id, _keys(request.COOKIES.get(_COOKIE, ""))))
    except (UnreadableError, ValueError):
        return render_notice(
            request,
            gettext("Your form was not sent"),
            gettext("What you typed is no longer kept. Fill in the form again."),
            HTTPStatus.NOT_FOUND,
            {gettext("Go to your inbox"): reverse("ezflow-inbox")},
        )
    return offer_to_send_again(request, form["url"], form["fields"], form["had_files"])


def posted_fields(request: HttpRequest) -> Fields:
    lists = (each for each in request.POST.lists() if each[0] != "csrfmiddlewaretoken")
    return [(name, value) for name, values in lists for value in values]


def offer_to_send_again(
    request: HttpRequest, url: str, fields: Fields, had_files: bool, status: int = HTTPStatus.OK
) -> HttpResponse:
    """Render a page that posts these fields to `url`, with a fresh CSRF token."""
    context = {
        "url": url,
        "fields": fields,
        "shown": [(name, value) for name, value in fields if value and not _NOT_SHOWN.search(name)],
        "had_files": had_files,
        "user": request.user,
    }
    return render_page("ezflow/send_again.html", context, status, request)
