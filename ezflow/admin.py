"""The console's place in the admin, and a mixin for a host's own `ModelAdmin`."""

from typing import TYPE_CHECKING, Any

from django.contrib import admin
from django.http import HttpRequest
from django.template.response import TemplateResponse
from django.urls import URLPattern

from ezflow.models import Console
from workflows.workspaces.access import may_administer

if TYPE_CHECKING:
    _ModelAdmin = admin.ModelAdmin[Console]
    _Mixin = admin.ModelAdmin[Any]
else:
    _ModelAdmin, _Mixin = admin.ModelAdmin, object


class ApprovalsMixin(_Mixin):
    """A `ModelAdmin` mixin that shows an object's approvals above its change form.

    It shows the same panel as `{% ezflow_approvals %}`. List it before `admin.ModelAdmin`.
    """

    approvals_show_all = False
    """If true, everyone who may view the object sees all of its approvals."""
    approvals_workspace = "default"
    """The slug of the workspace whose Jobs are shown."""

    def render_change_form(self, *arguments: Any, **options: Any) -> Any:
        """Add the panel to the page."""
        response = super().render_change_form(*arguments, **options)
        if isinstance(response, TemplateResponse):
            # It extends whichever template the admin chose, which may be the host's own.
            response.context_data = (response.context_data or {}) | {
                "ezflow_base_template": response.resolve_template(response.template_name),
                "ezflow_show_all": self.approvals_show_all,
                "ezflow_workspace": self.approvals_workspace,
            }
            response.template_name = "ezflow/admin/change_form.html"
        return response


@admin.register(Console)
class ConsoleAdmin(_ModelAdmin):
    """Mounts the console's pages, and none of Django's forms."""

    def get_urls(self) -> list[URLPattern]:
        # Every process imports the admin, and most serve no page.
        from ezflow.console.shell import mount
        from ezflow.console.urls import SECTIONS

        return mount(self.admin_site, SECTIONS)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return may_administer(request.user)

    def get_model_perms(self, request: HttpRequest) -> dict[str, bool]:
        return {"view": True}

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # What a host's autocomplete asks before it lists rows.
        return False
