"""Every setting, with its parser and its line in docs/reference/settings.md."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ezflow.conf import variables


class Setting(NamedTuple):
    description: str
    # None if the code that uses the setting reads it itself.
    parse: Callable[[str], Any] | None = None
    # In words, where base_settings.py doesn't have the default.
    default: str = ""


# The environment variables of a standalone installation, by topic.
VARIABLES = {
    "Database, keys and address": {
        "DATABASE_URL": Setting(
            "A PostgreSQL URL, such as `postgres://user:password@host:5432/name`. Query "
            "parameters such as `?sslmode=require` go to the driver. It may point at PgBouncer.",
            parse=variables.database_url,
            default="SQLite",
        ),
        "REDIS_URL": Setting(
            "Celery's broker, such as `redis://host:6379/0`. Give each installation its own "
            "database number. `rediss://` uses TLS with a verified certificate, and takes the "
            "options `ssl_ca_certs`, `ssl_certfile`, `ssl_keyfile`, `ssl_cert_reqs` and "
            "`ssl_check_hostname`. Sentinel is not supported, and `CELERY_BROKER_URL` is "
            "ignored.",
            parse=variables.redis_url,
            default="in memory",
        ),
        "EZFLOW_SECRET_KEY": Setting(
            "Signs login sessions and page cursors. It has at least 32 characters. Changing it "
            "logs everybody out.",
            parse=variables.secret_key,
            default="generated",
        ),
        "EZFLOW_ENCRYPTION_KEYS": Setting(
            "Comma-separated 32-byte keys in URL-safe base64. The first encrypts, and all "
            "decrypt. **Jobs can't be read without their key**, so back the keys up.",
            parse=variables.encryption_keys,
            default="generated",
        ),
        "EZFLOW_BASE_URL": Setting(
            "The public address, with its path prefix if it has one. Every link is built from "
            "it, and never from a Host header. With `https`, cookies are marked secure.",
            parse=variables.base_url,
            default="where `serve` last listened",
        ),
        "EZFLOW_DATA_DIR": Setting(
            "The data directory of an embedded installation.",
            default="`./.ezflow`",
        ),
    },
    "Mail and SMTP": {
        "EMAIL_URL": Setting(
            "The SMTP server for EzFlow's own mail, such as approvals and invitations: "
            "`smtp+tls://user:password@host:587`, or `smtps://` or `smtp://`.",
            parse=variables.email_url,
            default="the `/mailbox/` page",
        ),
        "EZFLOW_EMAIL_BACKEND": Setting(
            "The class of a Django mail backend that sends the mail in place of `EMAIL_URL`.",
            parse=variables.class_path,
        ),
        "EZFLOW_EMAIL_BACKEND_OPTIONS": Setting(
            "The backend's keyword arguments, as a JSON object. In `settings.py` it is a dict.",
            parse=variables.json_object,
        ),
        "EZFLOW_MAIL_FROM": Setting(
            "The sender. A bare address is shown with the workspace's name. HOST is the base "
            "URL's host, or `localhost` if that is an IP address.",
            parse=variables.mail_from,
            default="`ezflow@HOST`",
        ),
        "EZFLOW_MAIL_RATE": Setting(
            "A rate limit across all processes, such as `14/s`, `600/m`, `2000/h` or `10000/d`. "
            "Without it, EzFlow slows down when the server tells it to.",
            parse=variables.mail_rate,
        ),
        "EZFLOW_DKIM_KEY": Setting(
            "An RSA private key that signs the mail with DKIM: a file's path, or PEM text in "
            "which `\\n` may stand for a line break.",
            parse=variables.dkim_key,
        ),
        "EZFLOW_DKIM_SELECTOR": Setting(
            "The selector of the DKIM record in DNS.",
            parse=variables.dkim_selector,
        ),
    },
    "Workers and web processes": {
        "EZFLOW_STEP_MODULES": Setting(
            "Comma-separated modules that register Python steps, handlers, node kinds or channels.",
            parse=variables.modules,
        ),
        "EZFLOW_ALLOWED_NETWORKS": Setting(
            "Comma-separated private networks that workflows and connections may reach, such as "
            "`10.0.0.0/8`. Otherwise they reach only public addresses.",
            parse=variables.networks,
        ),
        "EZFLOW_EFFECT_THREADS": Setting(
            "How many outside calls (mail, HTTP, Slack) one `effects` process makes at once, "
            "from 1 to 1000. The same limit applies separately to Python steps and to "
            "notifications. The calls share 3 database connections, whatever this number is.",
            parse=variables.thread_count,
        ),
        "EZFLOW_HOST": Setting(
            "The address on which `ezflow web` listens. `serve` takes `--host`.",
            default="`0.0.0.0`",
        ),
        "PORT": Setting(
            "The port on which `ezflow web` listens. `serve` takes `--port`.",
            default="`8000`",
        ),
        "WEB_CONCURRENCY": Setting(
            "The number of `ezflow web` processes. Each works on 4 requests at a time, not "
            "counting the calls that use `?wait=`.",
            default="`2`",
        ),
    },
    "Single sign-on (SSO)": {
        "EZFLOW_OIDC_ISSUER": Setting(
            "Turns on single sign-on with this OpenID Connect issuer, such as "
            "`https://accounts.google.com`.",
            parse=variables.oidc_issuer,
        ),
        "EZFLOW_OIDC_CLIENT_ID": Setting(
            "The client id from that provider.",
            parse=str,
        ),
        "EZFLOW_OIDC_CLIENT_SECRET": Setting(
            "The client secret from that provider.",
            parse=str,
        ),
        "EZFLOW_PASSWORD_LOGIN": Setting(
            "`false` turns off logging in with a password. It needs single sign-on.",
            parse=variables.boolean,
        ),
    },
    "Retention and monitoring": {
        "EZFLOW_KEEP_JOBS_DAYS": Setting(
            "How long finished Jobs are kept, from 1 to 65535 days.",
            parse=variables.small_number,
        ),
        "EZFLOW_KEEP_EVENTS_DAYS": Setting(
            "How long events are kept, from 1 to 65535 days.",
            parse=variables.small_number,
        ),
        "EZFLOW_KEEP_DECISIONS_DAYS": Setting(
            "How long a decision record is kept after its Job finished, from 1 to 65535 days.",
            parse=variables.small_number,
        ),
        "EZFLOW_METRICS_TOKEN": Setting(
            "Turns on the Prometheus metrics at `/metrics`, for callers with this token. It has "
            "at least 16 characters.",
            parse=variables.metrics_token,
        ),
        "EZFLOW_LOG_FORMAT": Setting(
            "`text`, or `json` for one object on each log line.",
            parse=variables.log_format,
        ),
    },
}

# What is new or different in the settings.py of a host project.
HOST_SETTINGS = {
    "EZFLOW_BASE_URL": Setting(
        "The public address, with the prefix under which you include `ezflow.urls`.",
        default="required",
    ),
    "EZFLOW_ENCRYPTION_KEYS": Setting(
        "The keys from `ezflow keygen`, as a list or as comma-separated text.",
        default="required",
    ),
    "EZFLOW_EMAIL_URL": Setting(
        "The SMTP server, written as `EMAIL_URL` is. EzFlow doesn't use the project's "
        "`EMAIL_BACKEND`.",
    ),
    "EZFLOW_MAIL_FROM": Setting(
        "The sender of EzFlow's own mail.",
        default="`DEFAULT_FROM_EMAIL`",
    ),
    "EZFLOW_MAILBOX": Setting(
        "Keeps mail on the page `<prefix>/mailbox/`, for superusers, and sends none.",
        default="on with `DEBUG` and no mail server or backend",
    ),
    "EZFLOW_CELERY_APP": Setting(
        "The dotted path of your Celery app, if it is created after Django starts.",
        default="the current app",
    ),
    "EZFLOW_REDIS_URL": Setting(
        "A Redis in which all processes count each workspace's budget. Without it, each process "
        "counts on its own.",
    ),
    "EZFLOW_NUDGE": Setting(
        "`False` stops EzFlow from telling Celery about new work. Set that in tests.",
        default="`True`",
    ),
    "EZFLOW_MAX_WAITING_CALLS": Setting(
        "How many API calls may use `?wait=` at once in one process. Each takes one of your "
        "server's threads.",
        default="depends on the server",
    ),
}
