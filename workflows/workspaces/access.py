"""Who sees what in the admin. Membership decides it, not Django's model permissions."""

from collections.abc import Collection
from typing import Any

from django.db.models import QuerySet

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
