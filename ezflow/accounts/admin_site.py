"""The admin of a standalone installation. In a host project, the host decides who is staff."""

from functools import wraps
from typing import Any

from django.contrib import admin
from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.shortcuts import redirect

from ezflow.accounts.login import LoginForm, ways_to_log_in
from waits.web.acts_once import acts_once
from workflows.workspaces.access import may_administer, workspaces_of
from workflows.workspaces.actors import Route, acting_as
from workflows.workspaces.models import Role


def _is_member(user: Any) -> bool:
    return workspaces_of(user, Role.values).exists()


class MemberLoginForm(LoginForm):
    def confirm_login_allowed(self, user: AbstractBaseUser) -> None:
        if not (may_administer(user) or _is_member(user)):
            raise ValidationError("These pages are for a workspace's members.")


class MemberSite(admin.AdminSite):
    """Lets in owners and operators, so that a role needs no staff flag kept in step with it."""

    login_form = MemberLoginForm
    login_template = "ezflow/console/login.html"

    def has_permission(self, request: HttpRequest) -> bool:
        return may_administer(request.user)

    def admin_view(self, view: Any, cacheable: bool = False) -> Any:
        """Make Django's own forms act once, and name the visitor in the log of changes."""
        if not hasattr(view, "acts_once"):
            view = acts_once(view)

        @wraps(view)
        def attributed(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            with acting_as(request.user.get_username(), Route.CONSOLE):
                return view(request, *args, **kwargs)

        return super().admin_view(attributed, cacheable)

    def login(self, request: HttpRequest, extra_context: Any = None) -> Any:
        """Show the login page, or send a signed-in approver to the inbox."""
        if (
            request.method == "GET"
            and not may_administer(request.user)
            and _is_member(request.user)
        ):
            return redirect("ezflow-inbox")
        return super().login(request, (extra_context or {}) | ways_to_log_in(request))

    def index(self, request: HttpRequest, extra_context: Any = None) -> Any:
        """Redirect to the console. With `?all`, show Django's index, which lists the accounts."""
        if "all" in request.GET:
            return super().index(request, extra_context)
        return redirect("admin:ezflow_console_changelist")
