"""What EzFlow's commands share."""

import getpass
import json
import os
import re
import sys
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser, call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from ezflow.conf.base_settings import ENGINE_CHECKS
from ezflow.conf.datadir import DataDir
from workflows.errors import EzFlowError
from workflows.workspaces.actors import Route, acting_as
from workflows.workspaces.host_project import command_line

UNMIGRATED = re.compile("no such table|relation .* does not exist")
ACTOR = "cli"
WORKSPACE_HELP = "the workspace to work in (default: default)"


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn EzFlow, database and file errors into a one-line `CommandError`."""
    try:
        yield
    except EzFlowError as error:
        raise CommandError(error.message) from error
    except DatabaseError as error:
        where = "EZFLOW_DATA_DIR" if connection.vendor == "sqlite" else "DATABASE_URL"
        cause = str(error).partition("\n")[0].rstrip(".")
        advice = f" Run {command_line('migrate')}." if UNMIGRATED.search(cause) else ""
        raise CommandError(f"Can't use the database ({where}): {cause}.{advice}") from error
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. This keeps the last flush quiet.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        raise CommandError(f"{cause}.") from error


def data_dir() -> DataDir | None:
    """Return the data directory, or None unless the installation is embedded."""
    path = getattr(settings, "EZFLOW_DATA_DIR", "")
    return DataDir(path) if path else None


def require_schema(*, may_create: bool = False) -> None:
    """Migrate an embedded database. Any other is migrated when its operator says so.

    An empty one usually means a wrong directory or missing settings. A command such as `pause`
    would succeed on it, and leave the real installation running.
    """
    executor = MigrationExecutor(connection)
    if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
        return
    data = data_dir()
    if data is None:
        raise CommandError(f"The database needs migrating. Run {command_line('migrate')}.")
    with data.lock("migrate", wait=True):
        if not (may_create or executor.recorder.has_table()):
            raise CommandError(_no_installation(data))
        call_command("migrate", interactive=False, verbosity=0)


def _no_installation(data: DataDir) -> str:
    advice = (
        "In your Django project, write `python manage.py` in place of `ezflow`."
        if os.path.exists("manage.py")
        else "Run this in the server's directory, or with its EZFLOW_DATA_DIR or DATABASE_URL."
    )
    return f"EzFlow is not set up in {data.path}. {advice} To start afresh, run `ezflow serve`."


def add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_mode_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--test",
        dest="mode",
        action="store_const",
        const="test",
        default="live",
        help="use test mode instead of live",
    )


def add_scope_options(parser: ArgumentParser) -> None:
    parser.add_argument("--workspace", default="default", metavar="SLUG", help=WORKSPACE_HELP)
    add_mode_option(parser)
    add_json_option(parser)


def printable(value: object) -> str:
    """Escape control characters, so that users' text can't steer the terminal."""
    text = "" if value is None else str(value)
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def table(rows: Iterable[Sequence[object]]) -> str:
    cells = [[printable(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _system_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under a user id that has no name.
        return ""


class Command(BaseCommand):
    # Follows the options in `--help`, and the summary in docs/reference/cli.md.
    details = ""
    requires_system_checks: Any = (ENGINE_CHECKS,)
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color", "--skip-checks"),
    }

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, epilog=self.details, **kwargs)
        for action in parser._actions:
            if action.dest == "skip_checks":  # Django leaves this one out of the suppression.
                action.help = SUPPRESS
        return parser

    def execute(self, *args: Any, **options: Any) -> Any:
        self.wants_json = options.get("json", False)
        with plain_errors(), acting_as(_system_user(), Route.COMMAND):
            return super().execute(*args, **options)

    def report(self, data: object, text: str) -> None:
        self.stdout.write(json.dumps(data, indent=2) if self.wants_json else text)
