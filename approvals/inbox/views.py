"""`/inbox/`: the list of what waits for a member, and one request's own page."""

from collections.abc import Callable
from functools import wraps
from http import HTTPStatus
from typing import Any
from uuid import UUID

from django.contrib.auth.decorators import login_required
from django.core.paginator import Paginator
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_protect
from django.views.decorators.http import require_http_methods

from approvals.answers import inputs_for, read_answer, receipt_for, request_for
from approvals.inbox.requests import (
    Result,
    decide,
    decide_each,
    find_seat,
    needs_form,
    require_open,
    waiting_for,
)
from approvals.models import Decision
from approvals.voting import MAX_COMMENT_LENGTH, clean_comment
from waits.models import Recipient
from waits.pages import render_page
from workflows.errors import EzFlowError, InvalidError, OverBudgetError, UnreadableError
from workflows.workspaces.access import may_administer

PAGE_SIZE = 25

_View = Callable[..., HttpResponse]


def _for_members(view: _View) -> _View:
    # What the page acknowledges must be committed, whatever the host's ATOMIC_REQUESTS says.
    @transaction.non_atomic_requests
    @require_http_methods(["GET", "HEAD", "POST"])
    @login_required
    @csrf_protect
    @wraps(view)
    def guarded(request: HttpRequest, **arguments: Any) -> HttpResponse:
        try:
            return view(request, **arguments)
        except EzFlowError as error:
            return _show(request, "closed", {}, error)

    return guarded


@_for_members
def inbox(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return _list(request)
    try:
        wait_ids, decision = _chosen(request), _decision(request)
        comment = clean_comment(request.POST.get("comment"))
    except InvalidError as error:
        return _list(request, error, typed=request.POST, chosen=request.POST.getlist("wait"))
    results = decide_each(request.user, wait_ids, decision, comment)
    refusals = [result.refusal for result in results if result.refusal]
    report = {
        "action": decision.value,
        "decided": [_summary(result) for result in results if not result.refusal],
        "refused": [_summary(result) for result in results if result.refusal],
    }
    over_budget = [error for error in refusals if isinstance(error, OverBudgetError)]
    response = _list(request, report=report)
    if len(over_budget) == len(results):
        _mark_refused(response, over_budget[0])
    return response


@_for_members
def one_request(request: HttpRequest, id: UUID) -> HttpResponse:
    seat = find_seat(request.user, id)
    require_open(seat)
    if request.method != "POST":
        return _show(request, "request", request_for(seat) | {"inputs": inputs_for(seat.wait)})
    typed = request.POST.dict()
    try:
        decision = _decision(request)
        answer = read_answer(seat.wait, decision, typed)
        decide(seat, decision, answer)
    except (InvalidError, OverBudgetError) as error:
        inputs = inputs_for(seat.wait, typed, error.extra.get("errors", ()))
        context = request_for(seat) | {"inputs": inputs, "typed": typed}
        return _show(request, "request", context, error)
    return _show(request, "request", receipt_for(seat, decision, answer))


def _decision(request: HttpRequest) -> Decision:
    if (decision := request.POST.get("decision", "")) not in Decision.values:
        raise InvalidError("invalid_body", "Press Approve or Reject.")
    return Decision(decision)


def _chosen(request: HttpRequest) -> list[UUID]:
    try:
        wait_ids = list(dict.fromkeys(map(UUID, request.POST.getlist("wait"))))
    except ValueError:
        raise InvalidError("invalid_body", "The selection was garbled. Tick again.") from None
    if not 0 < len(wait_ids) <= PAGE_SIZE:
        raise InvalidError("invalid_body", f"Tick from 1 to {PAGE_SIZE} requests first.")
    return wait_ids


def _list(request: HttpRequest, problem: EzFlowError | None = None, **more: Any) -> HttpResponse:
    page = Paginator(waiting_for(request.user), PAGE_SIZE).get_page(request.GET.get("page"))
    limit = f"{MAX_COMMENT_LENGTH:,}"
    context = {"page": page, "rows": list(map(_row, page)), "comment_limit": limit, **more}
    return _show(request, "list", context, problem)


def _row(seat: Recipient) -> dict[str, Any]:
    try:
        return request_for(seat) | {"id": str(seat.wait_id), "needs_form": needs_form(seat)}
    except UnreadableError as error:
        return {"unreadable": error.message, "workspace": seat.wait.workspace.name}


def _summary(result: Result) -> dict[str, Any]:
    row = _row(result.seat) if result.seat else {}
    return row | {"cause": result.refusal and result.refusal.message}


def _show(
    request: HttpRequest, name: str, context: dict[str, Any], problem: EzFlowError | None = None
) -> HttpResponse:
    context = context | {
        "user": request.user,
        "may_administer": may_administer(request.user),
        "problem": problem and {"code": problem.code, "detail": problem.message},
    }
    response = render_page(f"ezflow/inbox/{name}.html", context, HTTPStatus.OK, request)
    if problem:
        _mark_refused(response, problem)
    return response


def _mark_refused(response: HttpResponse, error: EzFlowError) -> None:
    response.status_code = error.status
    if isinstance(error, OverBudgetError):
        response["Retry-After"] = error.retry_after
