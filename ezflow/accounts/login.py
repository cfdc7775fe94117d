"""`/login/`: where a standalone installation's approvers log in. Operators have the admin's."""

from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.contrib.auth import REDIRECT_FIELD_NAME, views
from django.contrib.auth.forms import AuthenticationForm
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import url_has_allowed_host_and_scheme, urlencode

from waits.web.pages import render_notice, render_page
from workflows.definition.addresses import MAX_ADDRESS_LENGTH
from workflows.translation import gettext

# By their URL names, the admin's included. The two logins are closed only to a POST.
_PASSWORD_PAGES = {
    "ezflow-password",
    "ezflow-password-changed",
    "ezflow-password-forgotten",
    "ezflow-password-mailed",
    "ezflow-password-reset",
    "password_change",
    "password_change_done",
    "auth_user_password_change",
}


class LoginForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "That address and password don't match an account.",
    }

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        name: Any = self.fields["username"]
        name.label = "Email address or login name"
        # An address may be longer than the column of login names.
        name.max_length = name.widget.attrs["maxlength"] = MAX_ADDRESS_LENGTH


class LoginView(views.LoginView):
    form_class = LoginForm

    def render_to_response(self, context: dict[str, Any], **options: Any) -> HttpResponse:
        context |= ways_to_log_in(self.request)
        return render_page("ezflow/login.html", context, request=self.request)


def ways_to_log_in(request: HttpRequest) -> dict[str, Any]:
    """Build what a login page needs in order to offer the ways that are turned on."""
    after = next_url(request)
    query = f"?{urlencode({REDIRECT_FIELD_NAME: after})}" if after else ""
    return {
        "takes_passwords": settings.EZFLOW_PASSWORD_LOGIN,
        "sso_url": settings.EZFLOW_OIDC_ISSUER and reverse("ezflow-sso") + query,
        "has_kept_form": after.startswith(reverse("ezflow-kept-form", args=["0"])[:-2]),
    }


def next_url(request: HttpRequest) -> str:
    """Return the page that was asked for before the login, or "". It is never another site's."""
    url = request.POST.get(REDIRECT_FIELD_NAME) or request.GET.get(REDIRECT_FIELD_NAME, "")
    return url if url_has_allowed_host_and_scheme(url, {request.get_host()}) else ""


class ClosePasswordRoutes(MiddlewareMixin):
    """With EZFLOW_PASSWORD_LOGIN off, refuses each page that checks or sets a password."""

    def process_view(self, request: HttpRequest, *_: Any) -> HttpResponse | None:
        if settings.EZFLOW_PASSWORD_LOGIN or not request.resolver_match:
            return None
        name = request.resolver_match.url_name
        if name not in _PASSWORD_PAGES and (name, request.method) != ("login", "POST"):
            return None
        return render_notice(
            request,
            gettext("Passwords are turned off"),
            gettext("Everyone logs in here with single sign-on."),
            HTTPStatus.FORBIDDEN,
            {gettext("Continue"): reverse("home")},
        )
