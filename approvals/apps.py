from importlib import import_module

from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "approvals"
    label = "ezflow_approvals"
    verbose_name = "Approvals"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        for module in (
            "nodes",
            "reminders",
            "delegation.queue",
            "mail_approval",
            "notify.digest_mail",
            "slack.connection",
            "slack.send_effect",
            "slack.questions",
            "slack.socket_keeper",
        ):
            import_module(f"approvals.{module}")
