"""Making every form act once, however often a browser sends it.

`acts_once` wraps a view. It adds a random token to each POST form in the view's pages, and runs
the view for only one POST of each token. Repeats get that POST's response. A POST with no token
comes from a program, and always runs the view.
"""

import base64
import hmac
import json
import re
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import wraps
from http import HTTPStatus
from typing import Any

from django.contrib import messages
from django.contrib.auth import REDIRECT_FIELD_NAME
from django.core.exceptions import SuspiciousOperation
from django.db import DatabaseError, IntegrityError
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.template.response import SimpleTemplateResponse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.debug import sensitive_variables

from waits.models.forms import KEEP_RESPONSE, FormSubmission
from waits.web.pages import look_of_request, render_page
from workflows.db import clock
from workflows.db.bulk import update_rows, writing
from workflows.db.encryption import seal, unseal
from workflows.db.sql import reconnecting
from workflows.db.statements import Param, Statement
from workflows.definition.values import MAX_PAYLOAD_BYTES
from workflows.workspaces.look import Look

TOKEN_FIELD = "ezflow-form-token"
MAX_WAIT = timedelta(seconds=15)

_POLL_SECONDS = 0.05
_TOKEN = re.compile("[0-9a-f]{64}")
# Templates escape all data, so only their own markup can match.
_POST_FORM = re.compile(rb"""<form\b[^>]*\smethod=["']?post\b[^>]*>""", re.IGNORECASE)
_REPEAT_NOTICE = "You had already sent this form, so it did not act again."
_SUBMISSION = Statement(FormSubmission.objects.filter(id=Param("id")))

View = Callable[..., HttpResponse]


def acts_once(view: Callable[..., Any], *, public: bool = False, single_use: bool = False) -> View:
    """Wrap a view so that each of its forms acts once. It must refuse with a status of 400 or more.

    A `public` view has no session, and reads its own body. A `single_use` view can't act twice
    anyway, so it is left to refuse a repeat for which there is no response to show.
    """

    @wraps(view)
    @sensitive_variables()
    def wrapper(request: HttpRequest, **arguments: Any) -> HttpResponse:
        fields = _posted_fields(request, public)
        token = fields.get(TOKEN_FIELD, "")
        if TOKEN_FIELD in fields and not public:
            # The view gets only its own fields, since it may refuse one that it doesn't know.
            own_fields = fields.copy()
            del own_fields[TOKEN_FIELD]
            request.POST = own_fields  # type: ignore[assignment]

        def run() -> HttpResponse:
            response = view(request, **arguments)
            # A refused form keeps its token, so only one of it and its corrections can act.
            is_kept = _is_error_response(response) and _TOKEN.fullmatch(token)
            return _add_token(response, token if is_kept else secrets.token_hex(32))

        if not _TOKEN.fullmatch(token):
            return run()
        submission = _Submission(request, token, fields, public)
        earlier = submission.claim()
        if earlier is None:
            return submission.run_and_store(run)
        if (response := submission.replay(earlier)) is not None:
            return response
        return run() if single_use else submission.refuse_repeat(earlier)

    wrapper.acts_once = True  # type: ignore[attr-defined]
    return wrapper


def _posted_fields(request: HttpRequest, public: bool) -> QueryDict:
    if request.method != "POST":
        return QueryDict()
    if not public:
        return request.POST
    # Only what a page's form could have sent is read. The view refuses whatever is malformed.
    with suppress(ValueError, OSError, SuspiciousOperation):
        is_form = request.content_type == "application/x-www-form-urlencoded"
        if is_form and 0 < int(request.META.get("CONTENT_LENGTH") or 0) <= MAX_PAYLOAD_BYTES:
            return QueryDict(request.body)
    return QueryDict()


def _is_error_response(response: HttpResponse) -> bool:
    if response.status_code >= HTTPStatus.BAD_REQUEST:
        return True
    # Django's own views refuse by showing the form again, or by leading to the login.
    form = (getattr(response, "context_data", None) or {}).get("form")
    return bool(form and form.errors) or f"?{REDIRECT_FIELD_NAME}=" in response.get("Location", "")


def _add_token(response: HttpResponse, token: str) -> HttpResponse:
    if isinstance(response, SimpleTemplateResponse):
        response.render()
    if not response.streaming and response.get("Content-Type", "").startswith("text/html"):
        field = f'<input type="hidden" name="{TOKEN_FIELD}" value="{token}">'.encode()
        response.content = _POST_FORM.sub(lambda form: form[0] + field, response.content)
    return response


class _Submission:
    """One POST of a form."""

    def __init__(self, request: HttpRequest, token: str, fields: QueryDict, public: bool) -> None:
        def derive(*parts: object) -> bytes:
            return hmac.digest(token.encode(), json.dumps(parts).encode(), "sha256")

        self._request, self._public = request, public
        # The forms of one page share a token, and differ in their paths.
        self._id = derive("id", request.path).hex()
        # The CSRF token is masked anew each time that a refused form is shown.
        values = sorted(each for each in fields.lists() if each[0] != "csrfmiddlewaretoken")
        self._fields_digest = derive("fields", values).hex()
        # The server doesn't keep this key, so a stored response is of no use without the form.
        self._keys = [base64.urlsafe_b64encode(derive("key")).decode()]
        self._row = FormSubmission.objects.filter(id=self._id)

    def claim(self) -> FormSubmission | None:
        """Take the right to act and return None, or else return the submission that has it.

        One that is still running is waited for, since it gives the right up if it is refused.
        """
        deadline = time.monotonic() + MAX_WAIT.total_seconds()
        while True:
            earlier = reconnecting(lambda: _SUBMISSION.first(id=self._id))
            if earlier is None:
                row = FormSubmission(
                    id=self._id, fields_digest=self._fields_digest, created_at=clock.now()
                )
                with suppress(IntegrityError):
                    with writing(atomic=True) as writer:
                        writer.insert([row])
                    return None
            elif earlier.finished or time.monotonic() > deadline:
                return earlier
            time.sleep(_POLL_SECONDS)

    def run_and_store(self, run: Callable[[], HttpResponse]) -> HttpResponse:
        """Run the view outside the claim's transaction, as a bulk action commits piece by piece."""
        try:
            response = run()
        except Exception:
            # It may have acted, so the claim stays.
            with suppress(DatabaseError):
                self._row.update(finished=True)
            raise
        # The person must get this response even if the database has gone away since.
        with suppress(DatabaseError):
            if _is_error_response(response):
                self._row.delete()
            else:
                stored = {"finished": True, "encrypted_response": self._encrypt(response)}
                update_rows(FormSubmission, [{"id": self._id, **stored}])
        return response

    def replay(self, earlier: FormSubmission) -> HttpResponse | None:
        """Return the first response, if it is still kept and answered these same values."""
        if (
            earlier.encrypted_response is None
            or earlier.fields_digest != self._fields_digest
            or earlier.created_at <= clock.now() - KEEP_RESPONSE
        ):
            return None
        stored = json.loads(unseal(bytes(earlier.encrypted_response), self._id, self._keys))
        status, headers = stored["status"], stored["headers"]
        location = headers.pop("Location", None)
        if location is None:
            return HttpResponse(stored["content"], status=status, headers=headers)
        if not self._public:
            # A double click discards the first response, and the cookie that holds its messages.
            pending = self._pending_messages()
            for level, text in [*stored["messages"], (messages.INFO, _REPEAT_NOTICE)]:
                if (level, text) not in pending:
                    messages.add_message(self._request, level, text)
        return HttpResponseRedirect(location, status=status, headers=headers)

    def refuse_repeat(self, earlier: FormSubmission) -> HttpResponse:
        request = self._request
        form_url = request.headers.get("Referer", "")
        if not url_has_allowed_host_and_scheme(form_url, {request.get_host()}):
            # A link with an empty address leads to the page that it is on.
            form_url = ""
        context = {
            "is_running": not earlier.finished,
            "has_other_values": earlier.fields_digest != self._fields_digest,
            "form_url": form_url,
            "look": Look.plain(request) if self._public else look_of_request(request),
        }
        return render_page("ezflow/already_sent.html", context, HTTPStatus.CONFLICT)

    def _encrypt(self, response: HttpResponse) -> bytes:
        stored = {
            "status": response.status_code,
            "headers": dict(response.items()),
            "content": response.text,
            "messages": self._pending_messages() if response.has_header("Location") else [],
        }
        return seal(json.dumps(stored).encode(), self._id, self._keys)

    def _pending_messages(self) -> list[tuple[int, str]]:
        """List the messages that the next page will show, without using them up."""
        if self._public:
            return []
        storage: Any = messages.get_messages(self._request)
        pending = [(message.level, str(message)) for message in storage]
        if pending:
            storage.used = False
        return pending
