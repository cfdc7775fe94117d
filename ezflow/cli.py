"""The `ezflow` command: Django's management commands, and the Procfile's processes."""

import gc
import os
import sys
from importlib.metadata import version

import django
from django.conf import settings
from django.core.management import (
    CommandError,
    ManagementUtility,
    call_command,
    find_commands,
    load_command_class,
)

from ezflow import management
from ezflow.conf import variables
from ezflow.management.base import plain_errors, require_schema
from ezflow.server import procfile

# These run on base_settings: they need no database, and create no data directory.
OFFLINE = {"validate", "schema", "keygen", "help", "collectstatic"}
HELP_FLAGS = {"-h", "--help"}

PROCESS_HELP = {
    "release": "Migrate the database.",
    "web": "Serve pages, links and the API with gunicorn, on EZFLOW_HOST and PORT.",
    "worker": "Run Jobs and fire deadlines.",
    "effects": "Send mail, make other outside calls and run Python steps.",
    "beat": "Tell the workers every second to look for due work.",
}

OVERVIEW = """\
usage: ezflow COMMAND [ARGUMENTS]

Commands:
{commands}

Production, on DATABASE_URL and REDIS_URL:
{processes}

`ezflow check` runs Django's system checks, and then check-jobs.
Django's commands work too, such as migrate, createsuperuser and changepassword.
`ezflow COMMAND --help` describes one, and `ezflow help --commands` lists them all."""


def main() -> None:
    # At its default of 700, looking for garbage takes a tenth of start-up.
    gc.set_threshold(10_000)
    command, *arguments = sys.argv[1:] or ["help"]
    if command in HELP_FLAGS:
        command = "help"
    if command in ("version", "--version"):
        print(version("ezflow-engine"))
        return
    wants_help = command == "help" or not HELP_FLAGS.isdisjoint(arguments)
    offline = wants_help or command in OFFLINE
    os.environ.setdefault(
        "DJANGO_SETTINGS_MODULE", "ezflow.conf.base_settings" if offline else "ezflow.settings"
    )
    try:
        with plain_errors():
            _dispatch(command, arguments, wants_help)
    except CommandError as error:
        sys.exit(f"ezflow: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _dispatch(command: str, arguments: list[str], wants_help: bool) -> None:
    import ezflow.server.celery  # noqa: F401 (the app that wake-ups go to; it needs the settings chosen)

    topic = arguments[0] if command == "help" and arguments else command
    if wants_help and topic in ("help", *procfile.PROCESSES):
        print(_overview())
    elif command in procfile.PROCESSES:
        procfile.run(command, arguments)
    else:
        if command == "createsuperuser" and not wants_help:  # It is often the very first command.
            django.setup()
            require_schema(may_create=True)
        if command in ("validate", "schema"):
            _read_step_modules()
        if command == "collectstatic" and not settings.STATIC_ROOT:
            # Buildpacks run it. EzFlow serves its files from its packages, so the copy is optional.
            settings.STATIC_ROOT = os.path.abspath("staticfiles")
        _set_up_django()
        if command == "check" and not wants_help:
            _check(arguments)
        else:
            ManagementUtility(["ezflow", command, *arguments]).execute()


def _set_up_django() -> None:
    """Keep the garbage collector from scanning what start-up builds, now and at exit."""
    gc.disable()
    django.setup()
    gc.freeze()
    gc.enable()


def _check(arguments: list[str]) -> None:
    """Run Django's system checks, then `check-jobs`. In a host project, `check` stays Django's."""
    if "--json" in arguments:
        ManagementUtility(["ezflow", "check-jobs", *arguments]).execute()
        return
    ManagementUtility(["ezflow", "check", *arguments]).execute()
    if "--list-tags" not in arguments:
        call_command("check-jobs", database_optional=True)


def _read_step_modules() -> None:
    """Read EZFLOW_STEP_MODULES, which may register node kinds. base_settings ignores it."""
    if settings.SETTINGS_MODULE == "ezflow.conf.base_settings":
        try:
            settings.EZFLOW_STEP_MODULES = variables.modules(os.getenv("EZFLOW_STEP_MODULES", ""))
        except ValueError as error:
            raise CommandError(f"EZFLOW_STEP_MODULES {error}.") from None


def _overview() -> str:
    _set_up_django()
    lines = [
        f"  {name:<18}{load_command_class('ezflow', name).help}"
        for name in sorted(find_commands(management.__path__[0]))
    ]
    processes = [f"  {name:<18}{text}" for name, text in PROCESS_HELP.items()]
    return OVERVIEW.format(commands="\n".join(lines), processes="\n".join(processes))
