"""System checks for the settings that the engine's guarantees rest on."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from celery import Celery
from django.conf import settings
from django.core import checks
from django.core.checks import CheckMessage, Error, Warning
from django.db import connection, router
from django.template import TemplateDoesNotExist
from django.template.loader import get_template
from django.urls import NoReverseMatch, get_script_prefix, reverse

from ezflow.conf import variables
from ezflow.conf.base_settings import ENGINE_CHECKS
from waits.channels.email.django_backend import load_backend
from waits.channels.email.transport import has_mail_server
from workflows.engine.effects import module_exists
from workflows.models import Job
from workflows.queue.wakeups import EFFECTS, TURNS, celery_app

_PARSERS: dict[str, Callable[[str], object]] = {
    "EZFLOW_ALLOWED_NETWORKS": variables.networks,
    "EZFLOW_BASE_URL": variables.base_url,
    "EZFLOW_DKIM_KEY": variables.dkim_key,
    "EZFLOW_EMAIL_URL": variables.email_url,
    "EZFLOW_ENCRYPTION_KEYS": variables.encryption_keys,
    "EZFLOW_MAIL_FROM": variables.mail_from,
    "EZFLOW_MAIL_RATE": variables.mail_rate,
    "EZFLOW_REDIS_URL": variables.budget_redis_url,
}
_REQUIRED = {
    "EZFLOW_BASE_URL": "Give the public address of ezflow.urls: https://example.com/flows.",
    "EZFLOW_ENCRYPTION_KEYS": "`ezflow keygen` makes a key. Keep it out of the repository.",
}
_BACKENDS_THAT_SEND_NOTHING = {
    f"django.core.mail.backends.{name}" for name in ("console", "dummy", "filebased", "locmem")
}
_MAX_SWEEP_INTERVAL = timedelta(seconds=2)


def _check(find: Callable[[], Iterator[CheckMessage]]) -> None:
    checks.register(lambda **_: list(find()), "ezflow", ENGINE_CHECKS)


def _check_of_pages(find: Callable[[], Iterator[CheckMessage]]) -> None:
    """Register a check that workers and commands leave out, since it loads views or templates."""
    checks.register(lambda **_: list(find()), "ezflow")


@_check
def _database() -> Iterator[CheckMessage]:
    options = connection.settings_dict["OPTIONS"]
    if connection.vendor not in ("postgresql", "sqlite"):
        message = f"EzFlow runs on PostgreSQL or SQLite, not {connection.display_name}."
        yield Error(message, "Run it as a service of its own, and use its API.", id="ezflow.E001")
    mode = (options.get("transaction_mode") or "").upper()
    if connection.vendor == "sqlite" and mode not in ("IMMEDIATE", "EXCLUSIVE"):
        yield Error(
            "SQLite's deferred transactions fail when two answers come together.",
            hint='Add "transaction_mode": "IMMEDIATE" and "timeout": 20 to the database OPTIONS.',
            id="ezflow.E002",
        )
    # psycopg numbers the levels from READ UNCOMMITTED, 1.
    if connection.vendor == "postgresql" and options.get("isolation_level", 2) > 2:
        yield Error(
            "EzFlow reads what others committed after it takes a lock, which needs READ COMMITTED.",
            hint='Remove "isolation_level" from the database OPTIONS.',
            id="ezflow.E005",
        )
    if {router.db_for_read(Job), router.db_for_write(Job)} != {"default"}:
        yield Error(
            "A database router sends EzFlow's queries to a database other than the default.",
            hint='Have it return "default" for the apps whose labels start with "ezflow".',
            id="ezflow.E006",
        )


@_check
def _step_modules() -> Iterator[CheckMessage]:
    for name in settings.EZFLOW_STEP_MODULES:
        if not module_exists(name):
            yield Error(
                f"EZFLOW_STEP_MODULES names {name!r}, and there is no such module.",
                hint="Install its package, or add its directory to PYTHONPATH.",
                id="ezflow.E003",
            )


@_check
def _time_zones() -> Iterator[CheckMessage]:
    if not settings.USE_TZ:
        message = "With USE_TZ off, deadlines would move when the clocks change."
        yield Error(message, hint="Set USE_TZ = True.", id="ezflow.E008")


@_check_of_pages
def _templates() -> Iterator[CheckMessage]:
    try:
        get_template("ezflow/page.html")
    except TemplateDoesNotExist:
        hint = 'TEMPLATES needs the DjangoTemplates backend with "APP_DIRS": True.'
        yield Error("EzFlow's templates can't be found.", hint, id="ezflow.E009")


@_check
def _settings() -> Iterator[CheckMessage]:
    for name, parse in _PARSERS.items():
        if value := getattr(settings, name):
            try:
                parse(value if isinstance(value, str) else ",".join(map(str, value)))
            except ValueError as error:
                hint = "docs/reference/settings.md gives each setting's form."
                yield Error(f"{name} {error}.", hint, id="ezflow.E011")
        elif name in _REQUIRED:
            yield Error(f"{name} is not set.", _REQUIRED[name], id="ezflow.E010")
    try:
        # By its repr, so that the text "64" is refused too.
        variables.thread_count(repr(settings.EZFLOW_EFFECT_THREADS))
    except ValueError as error:
        yield Error(f"EZFLOW_EFFECT_THREADS {error}.", "Give it as an int.", id="ezflow.E011")
    waiting_calls = settings.EZFLOW_MAX_WAITING_CALLS
    if waiting_calls is not None and not (type(waiting_calls) is int and waiting_calls >= 0):
        message = "EZFLOW_MAX_WAITING_CALLS must be a whole number, 0 or more."
        yield Error(message, "Give it as an int.", id="ezflow.E011")
    if not (has_mail_server() or settings.EZFLOW_MAILBOX):
        yield Warning(
            "With no mail server, every approval or callback by mail will fail.",
            hint="Set EZFLOW_EMAIL_URL, as in smtp+tls://user:password@host:587.",
            id="ezflow.W002",
        )


@_check
def _mail_backend() -> Iterator[CheckMessage]:
    if not settings.EZFLOW_EMAIL_BACKEND:
        return
    try:
        backend = load_backend()
    except Exception as error:
        yield Error(
            f"EZFLOW_EMAIL_BACKEND can't be used: {error}",
            hint="Install its package, and give it its settings or EZFLOW_EMAIL_BACKEND_OPTIONS.",
            id="ezflow.E020",
        )
        return
    if type(backend).__module__ in _BACKENDS_THAT_SEND_NOTHING:
        yield Warning(
            "EZFLOW_EMAIL_BACKEND sends nothing, and whoever reads what it keeps can approve.",
            hint="Outside development, use a backend that sends mail and stores none.",
            id="ezflow.W020",
        )


@_check_of_pages
def _urls() -> Iterator[CheckMessage]:
    try:
        link = reverse("ezflow-link", args=[""])
    except NoReverseMatch:
        hint = 'Add path("flows/", include("ezflow.urls")) to them, with no namespace.'
        yield Error("The project's URLs don't include EzFlow's.", hint, id="ezflow.E012")
        return
    prefix = f"/{link.removeprefix(get_script_prefix())}".removesuffix("/r/")
    base_url = settings.EZFLOW_BASE_URL.rstrip("/")
    if base_url and not base_url.endswith(prefix):
        yield Error(
            f"Links would lead nowhere: ezflow.urls is under {prefix}/, and EZFLOW_BASE_URL isn't.",
            hint=f"End EZFLOW_BASE_URL with {prefix}.",
            id="ezflow.E013",
        )


@_check
def _celery() -> Iterator[CheckMessage]:
    hint = (
        "Import your Celery app in the project's __init__.py, "
        'or name it: EZFLOW_CELERY_APP = "myproject.celery.app".'
    )
    try:
        app = celery_app()
    except ImportError as error:
        yield Error(f"EZFLOW_CELERY_APP can't be imported: {error}.", hint, id="ezflow.E014")
        return
    if app is None:
        yield Error("There is no Celery app to run Jobs.", hint, id="ezflow.E014")
    else:
        yield from _celery_settings(app)


def _celery_settings(app: Celery) -> Iterator[CheckMessage]:
    conf = app.conf
    entries = (conf.beat_schedule or {}).values()
    if not any(entry.get("task") == "ezflow.sweep" and _is_frequent(entry) for entry in entries):
        yield Warning(
            "Beat doesn't run ezflow.sweep every second, so deadlines will be late or missed.",
            hint="Add ezflow.BEAT_SCHEDULE to CELERY_BEAT_SCHEDULE.",
            id="ezflow.W003",
        )
    routes: Any = app.amqp.router
    if len({routes.route({}, task)["queue"].name for task in (TURNS, EFFECTS)}) == 1:
        yield Warning(
            "Slow calls and Python steps share a queue with timers, and may delay them.",
            hint="Add ezflow.TASK_ROUTES to CELERY_TASK_ROUTES, and run a worker on that queue.",
            id="ezflow.W004",
        )
    if conf.task_always_eager and settings.EZFLOW_NUDGE:
        yield Warning(
            "task_always_eager doesn't run Jobs: they need a worker and beat.",
            hint="In tests, set EZFLOW_NUDGE = False and use the `flows` fixture.",
            id="ezflow.W005",
        )
    if conf.task_default_rate_limit:
        yield Warning(
            "task_default_rate_limit holds back EzFlow's tasks too, and so delays every Job.",
            hint="Give your own tasks a rate_limit instead.",
            id="ezflow.W006",
        )


def _is_frequent(entry: dict[str, Any]) -> bool:
    every = getattr(entry.get("schedule"), "run_every", entry.get("schedule"))
    every = timedelta(seconds=every) if isinstance(every, int | float) else every
    return isinstance(every, timedelta) and every <= _MAX_SWEEP_INTERVAL
