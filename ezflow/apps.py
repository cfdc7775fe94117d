from django.apps import AppConfig
from django.core.checks import register

from ezflow import checks


class EzFlowConfig(AppConfig):
    name = "ezflow"
    verbose_name = "EzFlow"

    def ready(self) -> None:
        for check in (checks.check_database, checks.check_broker, checks.check_step_modules):
            register(check, "ezflow")
