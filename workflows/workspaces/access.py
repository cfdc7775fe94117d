"""Who sees what in the admin. Membership decides it, not Django's model permissions."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from workflows.workspaces.models import Member, Role, Workspace

ADMIN_ROLES = (Role.OWNER, Role.OPERATOR)


def workspaces_of(user: Any, roles: Collection[str] = ADMIN_ROLES) -> QuerySet[Workspace]:
    if not (user.is_authenticated and user.is_active):
        return Workspace.objects.none()
    if getattr(user, "is_superuser", False):
        return Workspace.objects.all()
    memberships = Member.objects.filter(user=user, role__in=roles)
    return Workspace.objects.filter(id__in=memberships.values("workspace_id"))


def may_administer(user: Any, roles: Collection[str] = ADMIN_ROLES) -> bool:
    return getattr(user, "is_superuser", False) or workspaces_of(user, roles).exists()


if TYPE_CHECKING:
    _ModelAdmin = admin.ModelAdmin[Any]
else:
    _ModelAdmin = admin.ModelAdmin


class ScopedAdmin(_ModelAdmin):
    """Read-only pages over the rows of the workspaces that the user owns or operates.

    A page shows its list's columns and `details`, so a new column stays hidden until it is named.
    """

    workspace_path = "workspace"
    details: tuple[str, ...] = ()
    # Filters that links use, such as `?job=…`.
    lookups: tuple[str, ...] = ()
    show_full_result_count = False

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        visible = {f"{self.workspace_path}__in": workspaces_of(request.user)}
        return super().get_queryset(request).filter(**visible)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return [*self.list_display, *self.details]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.get_fields(request, obj) if obj else []

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        # By default any column can be filtered on, which would spell out a hidden one.
        listed = lookup in self.lookups or lookup.partition("__")[0] in self.list_filter
        return listed and "\0" not in value

    def has_module_permission(self, request: HttpRequest) -> bool:
        return may_administer(request.user)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return may_administer(request.user)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
