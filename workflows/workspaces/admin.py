from typing import TYPE_CHECKING, Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest

from workflows.errors import EzFlowError
from workflows.workspaces.access import ScopedAdmin, may_administer, workspaces_of
from workflows.workspaces.domains import clean_domain, verify_domain
from workflows.workspaces.models import ApiKey, Domain, Member, Role, Workspace

if TYPE_CHECKING:
    _DomainForm = forms.ModelForm[Domain]
else:
    _DomainForm = forms.ModelForm

OWNERS = [Role.OWNER]


@admin.register(Workspace)
class WorkspaceAdmin(ScopedAdmin):
    workspace_path = "id"
    list_display = ("slug", "name", "budget", "created_at")


@admin.register(Member)
class MemberAdmin(ScopedAdmin):
    list_display = ("email", "workspace", "role", "created_at")
    list_filter = ("role",)


@admin.register(ApiKey)
class ApiKeyAdmin(ScopedAdmin):
    list_display = ("prefix", "workspace", "mode", "created_at", "revoked_at")
    list_filter = ("mode",)


class DomainForm(_DomainForm):
    def clean_name(self) -> str:
        try:
            return clean_domain(self.cleaned_data["name"])
        except EzFlowError as error:
            raise forms.ValidationError(error.message) from None


@admin.register(Domain)
class DomainAdmin(ScopedAdmin):
    form = DomainForm
    list_display = ("name", "workspace", "record_name", "record_value", "verified_at")
    details = ("verified_by", "created_at")
    actions = ("verify",)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return super().get_fields(request, obj) if obj else ["workspace", "name"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return may_administer(request.user, OWNERS)

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        owned = workspaces_of(request.user, OWNERS)
        return super().formfield_for_foreignkey(db_field, request, queryset=owned, **kwargs)

    @admin.action(description="Verify: look for the TXT record", permissions=["add"])
    def verify(self, request: HttpRequest, selected: QuerySet[Domain]) -> None:
        owned = set(workspaces_of(request.user, OWNERS))
        for domain in selected.select_related("workspace"):
            if domain.workspace not in owned:
                messages.error(request, f"Only an owner of {domain.workspace} may verify {domain}.")
            elif reason := _why_unverified(domain):
                messages.warning(request, reason)
            else:
                messages.success(request, f"{domain} is verified.")


def _why_unverified(domain: Domain) -> str | None:
    try:
        return verify_domain(domain)
    except EzFlowError as error:
        return error.message
