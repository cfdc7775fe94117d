"""What all of the inbox's pages share."""

from collections.abc import Callable
from functools import wraps
from http import HTTPStatus
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.http import url_has_allowed_host_and_scheme

from waits.web.pages import render_page
from waits.web.signed_in import signed_in_page
from workflows.errors import EzFlowError, OverBudgetError
from workflows.models import Workflow
from workflows.workspaces.access import may_administer
from workflows.workspaces.models import Member

PAGE_SIZE = 25

_View = Callable[..., HttpResponse]


def inbox_page(view: _View) -> _View:
    """Require a login, and show a refusal as a page."""

    @signed_in_page
    @wraps(view)
    def guarded(request: HttpRequest, **arguments: Any) -> HttpResponse:
        try:
            return view(request, **arguments)
        except EzFlowError as error:
            return show(request, "closed", {"pressed": request.method == "POST"}, error)

    return guarded


def workflows_with_forms(user: Any) -> QuerySet[Workflow]:
    """Select the workflows whose start form is for this user. It takes a membership of any role."""
    memberships = Member.objects.filter(user=user).values("workspace_id")
    workflows = Workflow.objects.filter(workspace_id__in=memberships, has_start_form=True)
    return workflows.select_related("workspace")


def return_url(request: HttpRequest) -> str:
    """Return the path of the host's page whose form led here, or "". It is never another site's."""
    path = request.GET.get("next", "")
    is_local = path.startswith("/") and url_has_allowed_host_and_scheme(path, allowed_hosts=None)
    return path if is_local and path.isprintable() else ""


def show(
    request: HttpRequest, name: str, context: dict[str, Any], problem: EzFlowError | None = None
) -> HttpResponse:
    context = context | {
        "page_name": name,
        "return_url": return_url(request),
        "user": request.user,
        "may_administer": may_administer(request.user),
        # A template calls it, so only a page with tabs pays for the query.
        "has_requests_tab": lambda: (
            name == "requests" or workflows_with_forms(request.user).exists()
        ),
        "problem": problem and {"code": problem.code, "detail": problem.message},
    }
    status = problem.status if problem else HTTPStatus.OK
    # The script may load the page again, which must not send a form again.
    asks_zone = request.method == "GET"
    template = f"ezflow/inbox/{name}.html"
    response = render_page(template, context, status, request, asks_zone=asks_zone)
    if isinstance(problem, OverBudgetError):
        response["Retry-After"] = problem.retry_after
    return response
