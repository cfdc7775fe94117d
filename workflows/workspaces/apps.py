from importlib import import_module

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class WorkspacesConfig(AppConfig):
    name = "workflows.workspaces"
    label = "ezflow_workspaces"
    verbose_name = "Workspaces"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        # For its signal receiver.
        import_module("workflows.workspaces.members")
        respell = import_module("workflows.workspaces.old_addresses").normalize_member_addresses
        post_migrate.connect(respell, sender=self)
