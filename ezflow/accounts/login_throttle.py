"""Rate limits on logins, which don't let someone who guesses passwords lock a member out.

A browser that has logged in before has an allowance of its own, which no stranger can spend.
"""

import secrets
from datetime import timedelta
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import redirect
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import url_has_allowed_host_and_scheme

from ezflow.accounts.lookup import find_login, normalize_login
from ezflow.accounts.rate_limits import Limit, client_network, count_attempt, counter_name
from ezflow.models import LOGIN_WINDOW
from waits.web.pages import render_page

_COOKIE = "ezflow_browser"
_COOKIE_AGE = timedelta(days=365)
# Failures allowed within LOGIN_WINDOW.
_MAX_PER_BROWSER = _MAX_PER_ACCOUNT_AND_ADDRESS = 5
_MAX_PER_ACCOUNT = 25
_MAX_PER_ADDRESS = 100


class LoginThrottle(MiddlewareMixin):
    def process_view(self, request: HttpRequest, *_: Any) -> HttpResponse | None:
        route = request.resolver_match
        if request.method != "POST" or not route or route.url_name != "login":
            return None
        attempt = count_attempt(_limits(request))
        if attempt is not None:
            vars(request)["login_attempt"] = attempt
            return None
        context = {"minutes": LOGIN_WINDOW.seconds // 60}
        response = render_page(
            "ezflow/throttled.html", context, HTTPStatus.TOO_MANY_REQUESTS, request
        )
        response["Retry-After"] = LOGIN_WINDOW.seconds
        return response

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> Any:
        if response.status_code == HTTPStatus.FORBIDDEN and _repeats_login(request):
            target = request.POST.get("next", "")
            is_safe = url_has_allowed_host_and_scheme(target, {request.get_host()})
            return HttpResponseRedirect(target) if is_safe else redirect("home")
        attempt = vars(request).get("login_attempt")
        if attempt is not None and response.status_code == HTTPStatus.FOUND:
            attempt.delete()
            response.set_signed_cookie(
                _COOKIE,
                secrets.token_hex(8),
                salt=_account_digest(request),
                max_age=_COOKIE_AGE,
                path=settings.SESSION_COOKIE_PATH,
                secure=settings.SESSION_COOKIE_SECURE,
                httponly=True,
                samesite="Lax",
            )
        return response


def _repeats_login(request: HttpRequest) -> bool:
    """Detect a second press of the login form, which fails CSRF since its token has changed."""
    route, user = request.resolver_match, request.user
    if not (route and route.url_name == "login" and user.is_authenticated):
        return False
    return bool(find_login(request.POST.get("username", "")) == user)


def _limits(request: HttpRequest) -> list[Limit]:
    account, address = _account_digest(request), client_network(request)
    # Failures count against one password, so that whoever has just reset theirs gets in.
    user = find_login(request.POST.get("username", ""))
    target = f"{account} {user.password if user else ''}"
    if browser := request.get_signed_cookie(_COOKIE, None, salt=account, max_age=_COOKIE_AGE):
        own = counter_name("browser", f"{browser} {target}")
        return [Limit(own, _MAX_PER_BROWSER, LOGIN_WINDOW)]
    both = counter_name("both", f"{address} {target}")
    return [
        Limit(both, _MAX_PER_ACCOUNT_AND_ADDRESS, LOGIN_WINDOW),
        Limit(counter_name("account", target), _MAX_PER_ACCOUNT, LOGIN_WINDOW),
        Limit(counter_name("address", address), _MAX_PER_ADDRESS, LOGIN_WINDOW),
    ]


def _account_digest(request: HttpRequest) -> str:
    """Hash the login name, alike for every spelling that the login form accepts."""
    return counter_name("account", normalize_login(request.POST.get("username", "")))
