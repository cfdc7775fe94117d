"""Resetting a forgotten password by mail, in a standalone installation.

The page only queues a request, and does the same for a name that no account has. A worker decides
whether to mail a link, so neither the answer nor its time tells which accounts exist.
"""

import logging
from datetime import timedelta
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.crypto import salted_hmac
from django.views.decorators.debug import sensitive_post_parameters, sensitive_variables
from django.views.decorators.http import require_http_methods, require_safe

from ezflow.accounts.lookup import address_of, find_login, normalize_login
from ezflow.accounts.mail import MailError, mail_with_link, send_account_mail
from ezflow.accounts.new_password import new_password_problem
from ezflow.accounts.rate_limits import Limit, client_network, count_attempt, counter_name
from ezflow.models import PasswordReset
from waits.web.acts_once import acts_once
from waits.web.pages import look_of_request, render_notice, render_page
from workflows.base_url import public_url
from workflows.db import clock
from workflows.link_tokens import digest_of, new_token
from workflows.queue.error_handling import log_errors
from workflows.queue.wakeups import notify
from workflows.queue.work_queue import WorkQueue, register_queue
from workflows.translation import ENGLISH, gettext
from workflows.workspaces.actors import Route, acting_as
from workflows.workspaces.change_log import log_change
from workflows.workspaces.languages import find_language
from workflows.workspaces.models import Identity, Member

logger = logging.getLogger(__name__)

TASK = "ezflow.password_resets"
LIFETIME = timedelta(hours=1)
# Requests allowed within an hour.
_MAX_PER_NAME = 3
_MAX_PER_NETWORK = 20
_LIMIT_WINDOW = timedelta(hours=1)
# A request is tried again after this long, if its mail failed or its worker died.
_RETRY_AFTER = timedelta(minutes=2)

_form_page = require_http_methods(["GET", "HEAD", "POST"])


@_form_page
@acts_once
def forgotten(request: HttpRequest) -> HttpResponse:
    """Ask for an address. A POST queues the mail."""
    typed, template = request.POST.get("email", ""), "ezflow/accounts/forgotten.html"
    if request.method != "POST":
        return render_page(template, {}, request=request)
    limits = [
        Limit(counter_name("reset", normalize_login(typed)), _MAX_PER_NAME, _LIMIT_WINDOW),
        Limit(counter_name("resets", client_network(request)), _MAX_PER_NETWORK, _LIMIT_WINDOW),
    ]
    if count_attempt(limits) is None:
        context = {"email": typed, "is_throttled": True}
        response = render_page(template, context, HTTPStatus.TOO_MANY_REQUESTS, request)
        response["Retry-After"] = _LIMIT_WINDOW.seconds
        return response
    PasswordReset.objects.create(
        user=find_login(typed),
        language=look_of_request(request).language.code,
        due_at=clock.now(),
        expires_at=clock.now() + LIFETIME,
    )
    notify(TASK)
    return redirect("ezflow-password-mailed")


@require_safe
def mailed(request: HttpRequest) -> HttpResponse:
    return render_notice(
        request,
        gettext("Check your mail"),
        gettext("If an account has that address, a link is on its way. It works for an hour."),
        HTTPStatus.OK,
        {gettext("Back to the login"): reverse("login")},
        look_of_request(request),
    )


@_form_page
@sensitive_post_parameters()
@sensitive_variables()
@acts_once
@transaction.atomic
def reset(request: HttpRequest, token: str) -> HttpResponse:
    """Show the page of a mailed link. A POST sets the password, which ends the account's links."""
    live = PasswordReset.objects.filter(digest=digest_of(token), expires_at__gt=clock.now())
    link = live.select_for_update().first()
    user = link and link.user
    if not (link and user and _may_reset(user) and link.account_state == _state_of(user)):
        return render_notice(
            request,
            gettext("This link is no longer active"),
            gettext("It has expired, or the password has been changed since it was sent."),
            HTTPStatus.NOT_FOUND,
            {
                gettext("Ask for a new link"): reverse("ezflow-password-forgotten"),
                gettext("Back to the login"): reverse("login"),
            },
        )
    problem = new_password_problem(request, user) if request.method == "POST" else ""
    if problem or request.method != "POST":
        status = HTTPStatus.BAD_REQUEST if problem else HTTPStatus.OK
        context = {"address": address_of(user), "problem": problem}
        return render_page("ezflow/accounts/reset.html", context, status, request)
    user.set_password(request.POST["new_password1"])
    user.save(update_fields=["password"])
    for member in Member.objects.filter(user=user):
        with acting_as(member.email, Route.INBOX):
            log_change(member.workspace_id, f"{member} set a new password by a mailed link.")
    return redirect("ezflow-password-changed")


@require_safe
def changed(request: HttpRequest) -> HttpResponse:
    return render_notice(
        request,
        gettext("Your password is changed"),
        gettext("Use the new one from now on."),
        HTTPStatus.OK,
        {gettext("Continue"): reverse("home")},
        look_of_request(request),
    )


def _may_reset(user: Any) -> bool:
    """Refuse an account that has only single sign-on: a password would get around its provider."""
    has_sso = Identity.objects.filter(user=user, issuer=settings.EZFLOW_OIDC_ISSUER).exists()
    is_allowed = settings.EZFLOW_PASSWORD_LOGIN and user.is_active
    return bool(is_allowed and address_of(user) and (user.has_usable_password() or not has_sso))


def _state_of(user: Any) -> str:
    state = f"{user.password} {address_of(user)}"
    return salted_hmac("ezflow.password_reset", state, algorithm="sha256").hexdigest()


def _mail_next() -> int:
    """Handle the request that is due first, and return how many there were: 1 or 0."""
    now = clock.now()
    request = _queue.backlog(now).select_related("user").first()
    if request is None:
        return 0
    row = PasswordReset.objects.filter(id=request.id)
    if not row.filter(due_at=request.due_at).update(due_at=now + _RETRY_AFTER):
        return 1  # Another worker has taken it.
    user, token = request.user, new_token()
    if not (user and request.expires_at > now and _may_reset(user)):
        row.delete()
        return 1
    row.update(digest=digest_of(token), account_state=_state_of(user))
    try:
        _mail_link(user, request.language, token)
    except MailError as error:
        logger.warning("A password reset failed. %s", error.message, extra={"code": error.code})
        if not error.is_temporary:
            row.delete()
    else:
        row.update(due_at=None, expires_at=clock.now() + LIFETIME)
    return 1


def _mail_link(user: Any, language: str, token: str) -> None:
    mail = mail_with_link(
        address_of(user),
        find_language(language) or ENGLISH,
        gettext("Choose a new password"),
        introduction=gettext("Someone has asked to reset the password of your account."),
        button=gettext("Choose a new password"),
        link=public_url(f"/password/reset/{token}/"),
        note=gettext(
            "The link works for an hour. If you did not ask for it, ignore this mail: "
            "your password stays as it is."
        ),
    )
    send_account_mail(mail)


def _drain() -> None:
    with log_errors("Mailing password resets"):
        while _mail_next():
            pass


_queue = WorkQueue(TASK, PasswordReset.objects.all(), _mail_next)
# Not on the shared runner, where a slow mail server would hold up Jobs.
register_queue(_queue, _drain)
