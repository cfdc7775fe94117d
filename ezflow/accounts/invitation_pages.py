"""The pages on which an invitation is accepted. Opening them changes nothing.

Whoever has an account must log in to it. Only an address that has none gets to choose a password.
"""

from datetime import timedelta
from http import HTTPStatus
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import urlencode
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_protect
from django.views.decorators.debug import sensitive_post_parameters, sensitive_variables
from django.views.decorators.http import require_http_methods, require_safe

from ezflow.accounts.backends import PASSWORD
from ezflow.accounts.invitations import LIFETIME, accept_invitation, lock_invitation, status_of
from ezflow.accounts.lookup import accounts_known_as
from ezflow.accounts.new_password import new_password_problem
from waits.web.pages import render_notice, render_page
from workflows.db import clock
from workflows.errors import ConflictError
from workflows.link_tokens import digest_of
from workflows.translation import gettext
from workflows.workspaces.actors import Route, acting_as
from workflows.workspaces.host_project import is_host_project
from workflows.workspaces.look import Look
from workflows.workspaces.members import new_account
from workflows.workspaces.models import Invitation, Role

# Django's error reports hide a cookie that has "token" in its name.
_COOKIE = "ezflow_invitation_token"
_DOUBLE_CLICK = timedelta(minutes=1)


def page_of(invitation: Invitation) -> str:
    return reverse("ezflow-invitation", args=[invitation.id])


@login_not_required
@require_safe
@never_cache
@sensitive_variables()
def open_link(request: HttpRequest, token: str) -> HttpResponse:
    """Move the token into a cookie, so that it isn't passed to a login page or a provider."""
    invitation = Invitation.objects.filter(digest=digest_of(token)).first()
    if invitation is None:
        return _gone(request)
    response = redirect(page_of(invitation))
    response.set_cookie(
        _COOKIE,
        token,
        max_age=LIFETIME,
        path=page_of(invitation),
        secure=settings.EZFLOW_BASE_URL.startswith("https:"),
        httponly=True,
        samesite="Lax",
    )
    return response


@transaction.non_atomic_requests
@login_not_required
@require_http_methods(["GET", "HEAD", "POST"])
@sensitive_post_parameters()
@sensitive_variables()
@csrf_protect
def invitation_page(request: HttpRequest, id: UUID) -> HttpResponse:
    digest = digest_of(request.COOKIES.get(_COOKIE, ""))
    invitation = Invitation.objects.filter(id=id, digest=digest).first()
    if invitation and request.method == "POST":
        try:
            with transaction.atomic():
                return _answer(request, lock_invitation(invitation))
        except IntegrityError:
            # Another workspace's invitation has just made the account.
            return redirect(page_of(invitation))
    return _answer(request, invitation)


def _answer(request: HttpRequest, invitation: Invitation | None) -> HttpResponse:
    status = invitation and status_of(invitation)
    if invitation and status == "accepted":
        return _already_accepted(request, invitation)
    if invitation is None or status != "open":
        return _gone(request)
    step = _next_step(request, invitation)
    if request.method != "POST" or step == "log_in":
        return _show(request, invitation, step)
    user: Any = request.user
    if step == "choose_password":
        user = new_account(invitation.email)
        if problem := new_password_problem(request, user):
            return _show(request, invitation, step, problem)
        user.set_password(request.POST["new_password1"])
        user.save()
    elif invitation.workspace.members.filter(user=user).exists():
        problem = gettext("Your account is a member of this workspace already, by another address.")
        return _show(request, invitation, step, problem, ConflictError.status)
    with acting_as(invitation.email, Route.INBOX):
        accept_invitation(invitation, user)
    if step == "choose_password":
        auth.login(request, user, PASSWORD)
    return _go_in(invitation)


def _next_step(request: HttpRequest, invitation: Invitation) -> str:
    accounts = accounts_known_as(invitation.email)
    if request.user.is_authenticated and accounts.filter(pk=request.user.pk).exists():
        return "accept"
    takes_passwords = settings.EZFLOW_PASSWORD_LOGIN and not is_host_project()
    return "choose_password" if takes_passwords and not accounts.exists() else "log_in"


def _already_accepted(request: HttpRequest, invitation: Invitation) -> HttpResponse:
    """Redirect from a used link. A double click loses its first login, so log in again."""
    password = request.POST.get("new_password1")
    is_recent = invitation.accepted_at and invitation.accepted_at > clock.now() - _DOUBLE_CLICK
    if password and is_recent and not is_host_project():
        user = auth.authenticate(request, username=invitation.email, password=password)
        if user:
            auth.login(request, user)
    return _go_in(invitation)


def _go_in(invitation: Invitation) -> HttpResponse:
    is_for_console = invitation.role != Role.APPROVER and not is_host_project()
    return redirect("home" if is_for_console else "ezflow-inbox")


def _show(
    request: HttpRequest,
    invitation: Invitation,
    step: str,
    problem: str = "",
    status: int = HTTPStatus.BAD_REQUEST,
) -> HttpResponse:
    here, has_sso = page_of(invitation), settings.EZFLOW_OIDC_ISSUER and not is_host_project()
    context = {
        "invitation": invitation,
        "step": step,
        "problem": problem,
        "user": request.user,
        "look": Look.of(invitation.workspace),
        "is_host_project": is_host_project(),
        "login_url": redirect_to_login(here).url if settings.EZFLOW_PASSWORD_LOGIN else "",
        "sso_url": has_sso and f"{reverse('ezflow-sso')}?{urlencode({'next': here})}",
    }
    template = "ezflow/accounts/invitation.html"
    return render_page(template, context, status if problem else HTTPStatus.OK, request)


def _gone(request: HttpRequest) -> HttpResponse:
    return render_notice(
        request,
        gettext("This invitation is no longer open"),
        gettext(
            "It has expired, was withdrawn, or was replaced by a newer mail. "
            "Ask whoever invited you to send it again."
        ),
        HTTPStatus.NOT_FOUND,
        {gettext("Go to your inbox"): reverse("ezflow-inbox")},
    )
