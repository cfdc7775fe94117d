"""Turns environment variables into Django settings, or says what is wrong with them."""

from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit

from ezflow.conf import base_settings
from ezflow.conf.datadir import DataDir
from ezflow.conf.settings_table import VARIABLES
from ezflow.operations.database import with_limits

PARSERS = {
    name: setting.parse
    for topic in VARIABLES.values()
    for name, setting in topic.items()
    if setting.parse
}

OIDC = ("EZFLOW_OIDC_ISSUER", "EZFLOW_OIDC_CLIENT_ID", "EZFLOW_OIDC_CLIENT_SECRET")
HINTS = {
    "DATABASE_URL": "Set it to postgres://user:password@host/ezflow, or use `ezflow serve`",
    "REDIS_URL": "Set it to redis://host:6379/0, or use `ezflow serve`",
    "EMAIL_URL": "Set it to the server that sends approval mail: smtp+tls://user:password@host:587",
    "EZFLOW_SECRET_KEY": "`ezflow keygen` makes one",
    "EZFLOW_ENCRYPTION_KEYS": "`ezflow keygen` makes one",
    "EZFLOW_BASE_URL": "Set it to the public address, such as https://ezflow.example.com",
    **dict.fromkeys(OIDC, "Single sign-on needs it, and so does EZFLOW_PASSWORD_LOGIN=false"),
}
KEYS = ("EZFLOW_SECRET_KEY", "EZFLOW_ENCRYPTION_KEYS")
NEEDED_WITH_DATABASE_URL = (*KEYS, "EZFLOW_BASE_URL", "EMAIL_URL")
EXAMPLE_STEPS = "ezflow.example_steps"


class SettingsError(SystemExit):
    """Exits with a message. gunicorn, Celery and Django print a traceback for any other error."""

    def __init__(self, *errors: str) -> None:
        super().__init__("\n".join(f"ezflow: {error}." for error in errors))


def parse(environ: Mapping[str, str], required: Iterable[str] = ()) -> dict[str, Any]:
    """Parse each variable that is set, and report all errors at once."""
    given = {name: text for name in PARSERS if (text := environ.get(name, "").strip())}
    if "DATABASE_URL" in given:
        required = (*required, *NEEDED_WITH_DATABASE_URL)
    if "EZFLOW_EMAIL_BACKEND" in given:
        required = [name for name in required if name != "EMAIL_URL"]
    if given.keys() & {*OIDC} or given.get("EZFLOW_PASSWORD_LOGIN", "").lower() == "false":
        required = (*required, *OIDC)
    errors = [f"{name} is not set. {HINTS[name]}" for name in required if name not in given]
    values = {}
    for name, text in given.items():
        try:
            values[name] = PARSERS[name](text)
        except ValueError as error:
            errors.append(f"{name} {error}")
    if errors:
        raise SettingsError(*errors)
    return values


def read_settings(environ: Mapping[str, str]) -> dict[str, Any]:
    values = parse(environ)
    public_address = _base_url_settings(values.get("EZFLOW_BASE_URL", ""))
    if "DATABASE_URL" not in values:
        values = _with_embedded_defaults(environ.get("EZFLOW_DATA_DIR") or ".ezflow", values)
    email_url = values.pop("EMAIL_URL", "")
    return {
        "SECRET_KEY": values.pop("EZFLOW_SECRET_KEY"),
        "DATABASES": {"default": _with_persistent_connections(values.pop("DATABASE_URL"))},
        "EZFLOW_EMAIL_URL": email_url,
        "EZFLOW_MAILBOX": not (email_url or "EZFLOW_EMAIL_BACKEND" in values),
        **_broker_settings(values.pop("REDIS_URL", "")),
        **public_address,
        **values,
    }


def _with_embedded_defaults(path: str, values: dict[str, Any]) -> dict[str, Any]:
    data = DataDir(path)
    try:
        data.create()
        generated = {} if all(name in values for name in KEYS) else parse(data.keys())
        base_url = data.base_url() or base_settings.EZFLOW_BASE_URL
    except OSError as error:
        raise SettingsError(
            f"EZFLOW_DATA_DIR is not a usable directory: {error.filename}: {error.strerror}"
        ) from None
    except ValueError as error:
        raise SettingsError(f"EZFLOW_DATA_DIR {error}") from None
    sqlite = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": str(data.database),
        # A deferred transaction that turns into a write fails at once instead of waiting its turn.
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
            "init_command": "PRAGMA journal_mode=WAL",
        },
    }
    defaults = {"EZFLOW_DATA_DIR": str(data.path), "EZFLOW_BASE_URL": base_url}
    if data.demo_login.exists():
        # So that every command on a demo's directory knows the steps that its workflows call.
        values["EZFLOW_STEP_MODULES"] = [*values.get("EZFLOW_STEP_MODULES", ()), EXAMPLE_STEPS]
    return {**defaults, **generated, **values, "DATABASE_URL": sqlite}


def _with_persistent_connections(database: dict[str, Any]) -> dict[str, Any]:
    if database["ENGINE"].endswith("postgresql"):
        options = database.get("OPTIONS", {})
        # Lets `workflows.db.sql` keep plans on a direct connection. Django prepares nothing.
        refused = str(options.get("prepare_threshold")).lower() == "off"
        database["OPTIONS"] = options | {"prepare_threshold": None if refused else 0}
        database = with_limits(database)
    return {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True, **database}


def _broker_settings(redis_url: str) -> dict[str, Any]:
    if not redis_url:
        return {}
    settings: dict[str, Any] = {
        "EZFLOW_REDIS_URL": redis_url,
        "CELERY_BROKER_URL": redis_url,
        # Nearly all of a process's messages leave from one thread.
        "CELERY_BROKER_POOL_LIMIT": 1,
        "CELERY_BROKER_TRANSPORT_OPTIONS": {
            # Only our own tasks use this broker, and the sweep makes up for any that is lost.
            "ack_emulation": False,
            "max_retries": 0,
            "socket_connect_timeout": 2,
            "socket_timeout": 5,
        },
    }
    if redis_url.startswith("rediss:") and "ssl_cert_reqs" not in redis_url:
        # Left alone, kombu accepts any certificate.
        settings["CELERY_BROKER_USE_SSL"] = {"ssl_cert_reqs": "required"}
    return settings


def _base_url_settings(base_url: str) -> dict[str, Any]:
    if not base_url:
        return {}
    url = urlsplit(base_url)
    host = url.hostname or ""
    is_ip_address = ":" in host or host.replace(".", "").isdecimal()
    settings = {
        "EZFLOW_MAIL_FROM": f"ezflow@{'localhost' if is_ip_address else host}",
        "FORCE_SCRIPT_NAME": url.path or None,
        "STATIC_URL": f"{url.path}/static/",
        "CSRF_TRUSTED_ORIGINS": [f"{url.scheme}://{url.netloc.lower()}"],
        "CSRF_COOKIE_PATH": f"{url.path}/",
        "CSRF_COOKIE_SECURE": url.scheme == "https",
        "SESSION_COOKIE_PATH": f"{url.path}/",
        "SESSION_COOKIE_SECURE": url.scheme == "https",
    }
    if url.scheme != "https":
        return settings
    return settings | {
        "SECURE_PROXY_SSL_HEADER": ("HTTP_X_FORWARDED_PROTO", "https"),
        "SECURE_HSTS_SECONDS": 180 * 24 * 3600,
        "SECURE_SSL_REDIRECT": True,
        "SECURE_SSL_HOST": url.netloc,
        # A program would follow the redirect with a GET, and take its POST for done.
        "SECURE_REDIRECT_EXEMPT": [r"(^|/)(api|hooks|r|m)/", r"(^|/)(healthz|readyz|metrics)/?$"],
    }
