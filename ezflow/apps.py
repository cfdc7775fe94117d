from importlib import import_module
from types import ModuleType

from django.apps import AppConfig
from django.db.backends.signals import connection_created

from ezflow.conf import host_project


class EzFlowConfig(AppConfig):
    name = "ezflow"
    verbose_name = "EzFlow"
    default_auto_field = "django.db.models.BigAutoField"

    def __init__(self, app_name: str, app_module: ModuleType | None) -> None:
        # The apps after this one need both in order to be imported at all.
        host_project.refuse_unimportable()
        host_project.fill_in_settings()
        super().__init__(app_name, app_module)

    def ready(self) -> None:
        from ezflow.conf.logs import keep_tokens_out_of_logs
        from ezflow.operations.database import apply_limits

        connection_created.connect(apply_limits)
        import_module("ezflow.accounts.checks")
        import_module("ezflow.accounts.password_reset")
        import_module("ezflow.conf.checks")
        import_module("ezflow.notifications.deliveries")
        import_module("ezflow.notifications.send_effect")
        import_module("ezflow.operations.deletion")
        import_module("ezflow.tasks")
        keep_tokens_out_of_logs()
