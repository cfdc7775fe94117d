"""`/r/<token>`: the rules that every kind of link shares."""

from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.db.models import F
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.csrf import get_token
from rest_framework.authentication import CSRFCheck
from rest_framework.request import Request
from rest_framework.response import Response

from waits.ending import WaitEndedError
from waits.links.kinds import Holder, Page, link_kind
from waits.models import Link
from waits.web.acts_once import TOKEN_FIELD
from waits.web.pages import PRIVATE_HEADERS, render_page
from workflows.api.base import OpenView
from workflows.api.body_parsing import parse_body
from workflows.api.request_bodies import read_body
from workflows.db.sql import reconnecting
from workflows.db.statements import Param, Statement
from workflows.definition.values import MAX_PAYLOAD_BYTES, Json, checked_json
from workflows.errors import ForbiddenError, NotFoundError
from workflows.files.downloads import download
from workflows.link_tokens import digest_of, scrub
from workflows.translation import gettext
from workflows.workspaces.budget import spend
from workflows.workspaces.look import Look
from workflows.workspaces.models import Member

_CORRECTABLE = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.TOO_MANY_REQUESTS,
)
_LINK = Statement(
    Link.objects.filter(digest=Param("digest"))
    .select_related("workspace")
    .annotate(mode=F("job__mode"))
)


class LinkView(OpenView):
    http_method_names = ["get", "head", "post"]

    typed: Json = None
    holder: Holder | None = None
    look: Look

    def perform_authentication(self, request: Request) -> None:
        """Skip DRF's authentication, which would reset the user. The token is the credential."""

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        """Find the link before the method is checked, so that a dead link answers all alike."""
        self.look = Look.plain(self.http_request)
        super().initial(request, *args, **kwargs)
        digest = digest_of(kwargs["token"].rstrip("/"))
        link: Any = reconnecting(lambda: _LINK.first(digest=digest))
        self.target = link and link_kind(link.kind).find(link)
        if link is None or self.target is None:
            raise NotFoundError("link_not_found", "This link is no longer good.")
        self.link, self.kind = link, link_kind(link.kind)
        self.look = self.kind.look(link, self.target)
        self.holder = self.kind.holder(link, self.target)

    def get(self, request: Request, token: str) -> HttpResponseBase:
        if self.holder:
            if not self.http_request.user.is_authenticated:
                return redirect_to_login(self.holder.page_after_login)
            _require_holder(self.http_request, self.link.workspace_id, self.holder)
        if id := self.http_request.GET.get("file"):
            return download(self.http_request, self.kind.attachment(self.link, self.target, id))
        return self._show(self.kind.page(self.link, self.target))

    def post(self, request: Request, token: str) -> HttpResponseBase:
        if self.holder:
            _require_holder(self.http_request, self.link.workspace_id, self.holder)
        self.typed = self._read_body()
        if isinstance(self.typed, dict):
            self.typed.pop(TOKEN_FIELD, None)
        if self.holder:
            _require_csrf_token(self.http_request, self.typed)
        answer = self.kind.read(self.link, self.target, self.typed)
        spender = self.kind.spender(answer)
        spend(self.link.workspace, self.link.mode, spender, job_ids=[self.link.job_id])
        receipt = self.kind.act(self.link, self.target, answer)
        if self._is_browser():
            return self._show(receipt)
        return Response({"accepted": True} | ({"waiting": True} if receipt.still_waiting else {}))

    def _read_body(self) -> Json:
        raw = read_body(self.http_request, MAX_PAYLOAD_BYTES)
        body = parse_body(self.http_request, raw, json_in_fields=self.kind.json_in_fields)
        # One level down is where it will sit in a step's output.
        checked_json([body], "The body, as part of a step's output,")
        return scrub(body)

    def handle_exception(self, exc: Exception) -> Any:
        if isinstance(exc, NotFoundError | WaitEndedError):
            # It is the same page whatever the token, so it has no workspace's look.
            context = {"look": Look.plain(self.http_request)}
            return render_page("ezflow/links/gone.html", context, HTTPStatus.NOT_FOUND)
        problem = super().handle_exception(exc)
        if not self._is_browser():
            return problem
        page = self._page_for(problem.data)
        response = self._show(page, problem.status_code, problem=problem.data, typed=self.typed)
        if problem.has_header("Retry-After"):
            response["Retry-After"] = problem["Retry-After"]
        return response

    def _page_for(self, problem: Json) -> Page:
        if problem["status"] in _CORRECTABLE or problem["code"] == "csrf_failed":
            errors = problem.get("errors", ())
            return self.kind.page_after_error(self.link, self.target, self.typed, errors)
        if self.holder and problem["status"] == HTTPStatus.FORBIDDEN:
            login_url = redirect_to_login(self.holder.page_after_login).url
            return Page("ezflow/links/login.html", {"login_url": login_url})
        return Page("ezflow/links/trouble.html", {})

    def _show(self, page: Page, status: int = HTTPStatus.OK, **more: Json) -> HttpResponse:
        if self.holder:
            more["csrf_token"] = get_token(self.http_request)
        return render_page(page.template, page.context | more | {"look": self.look}, status)

    @property
    def default_response_headers(self) -> dict[str, str]:
        return super().default_response_headers | PRIVATE_HEADERS

    def _is_browser(self) -> bool:
        return "text/html" in self.request.headers.get("Accept", "")


def _require_holder(request: HttpRequest, workspace_id: int, holder: Holder) -> None:
    if not request.user.is_authenticated:
        raise ForbiddenError(
            "login_required", gettext("This link works only once you have logged in.")
        )
    members = Member.objects.filter(workspace_id=workspace_id, email=holder.address)
    if holder.host_user:
        is_theirs = holder.host_user == str(request.user.pk)
    else:
        is_theirs = members.filter(user_id=request.user.pk).exists()
    if not is_theirs:
        message = gettext(
            "You are logged in as %(user)s, and it is not your link.",
            user=request.user.get_username(),
        )
        raise ForbiddenError("wrong_person", message)


def _require_csrf_token(request: HttpRequest, body: Json) -> None:
    """Run DRF's CSRF check. Django's own would log the path, and the token in it."""
    # The body has been read, so the check would not find the form's field.
    if isinstance(body, dict) and isinstance(token := body.get("csrfmiddlewaretoken"), str):
        request.META[settings.CSRF_HEADER_NAME] = token
    # Under no-referrer our own form posts `Origin: null`. Sec-Fetch-Site still tells it apart.
    is_ours = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
    if is_ours and request.headers.get("Origin") == "null":
        request.META["HTTP_ORIGIN"] = f"{request.scheme}://{request.get_host()}"
    check = CSRFCheck(lambda _: HttpResponse())
    check.process_request(request)
    if check.process_view(request, lambda _: HttpResponse(), (), {}):
        raise ForbiddenError(
            "csrf_failed", gettext("The form was out of date. Press the button again.")
        )
