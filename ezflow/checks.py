"""System checks for the settings that the engine's guarantees rest on."""

from importlib.util import find_spec
from typing import Any

from celery import current_app
from django.conf import settings
from django.core import checks
from django.db import connection


def check_database(**_: Any) -> list[checks.CheckMessage]:
    if connection.vendor == "postgresql":
        return []
    if connection.vendor != "sqlite":
        message = f"EzFlow runs on PostgreSQL or SQLite, not {connection.display_name}."
        return [checks.Error(message, id="ezflow.E001")]
    mode = connection.settings_dict["OPTIONS"].get("transaction_mode") or ""
    if mode.upper() in ("IMMEDIATE", "EXCLUSIVE"):
        return []
    return [
        checks.Error(
            "SQLite's deferred transactions fail when two answers come together.",
            hint='Add "transaction_mode": "IMMEDIATE" and "timeout": 20 to the database OPTIONS.',
            id="ezflow.E002",
        )
    ]


def check_broker(**_: Any) -> list[checks.CheckMessage]:
    conf = current_app.conf
    on_redis = str(conf.broker_url).startswith(("redis", "sentinel"))
    if not on_redis or conf.broker_transport_options.get("ack_emulation") is False:
        return []
    return [
        checks.Warning(
            "A Celery worker that holds a near deadline exits if Redis goes down.",
            hint='Add "ack_emulation": False to broker_transport_options, or have it restarted.',
            id="ezflow.W001",
        )
    ]


def check_step_modules(**_: Any) -> list[checks.CheckMessage]:
    return [
        checks.Error(
            f"EZFLOW_STEP_MODULES names {name!r}, and there is no such module.",
            hint="Install its package, or add its directory to PYTHONPATH.",
            id="ezflow.E003",
        )
        for name in getattr(settings, "EZFLOW_STEP_MODULES", ())
        if not _exists(name)
    ]


def _exists(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False
