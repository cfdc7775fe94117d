from importlib import import_module

from django.apps import AppConfig


class WorkflowsConfig(AppConfig):
    name = "workflows"
    label = "ezflow_workflows"
    verbose_name = "Workflows"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        for module in ("nodes", "outbound.http", "tasks"):
            import_module(f"workflows.{module}")
        import_module("workflows.engine.nudges").remember_celery_app()
        import_module("workflows.python_steps").discover_steps()
