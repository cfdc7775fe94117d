"""The admin of a standalone installation. In a host project, the host decides who is staff."""

from typing import Any

from django.conf import settings
from django.contrib import admin
from django.contrib.admin.forms import AdminAuthenticationForm
from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.urls import reverse

from workflows.workspaces.access import may_administer


class MemberLoginForm(AdminAuthenticationForm):
    error_messages = {
        **AdminAuthenticationForm.error_messages,
        "invalid_login": "That %(username)s and password don't match an account.",
    }

    def confirm_login_allowed(self, user: AbstractBaseUser) -> None:
        if not may_administer(user):
            raise ValidationError("These pages are for a workspace's owners and operators.")


class MemberSite(admin.AdminSite):
    """Lets in owners and operators, so that a role needs no staff flag kept in step with it."""

    login_form = MemberLoginForm

    def has_permission(self, request: HttpRequest) -> bool:
        return may_administer(request.user)

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        apps = super().get_app_list(request, app_label)
        if (
            settings.EZFLOW_MAILBOX
            and getattr(request.user, "is_superuser", False)
            and not app_label
        ):
            url = reverse("ezflow-mailbox")
            page = {"name": "Mailbox", "object_name": "Mailbox", "admin_url": url}
            apps.insert(0, {"name": "Mail", "app_label": "mail", "app_url": url, "models": [page]})
        return apps
