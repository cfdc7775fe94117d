import os
from argparse import ArgumentParser, ArgumentTypeError
from contextlib import nullcontext
from functools import partial
from typing import Any

from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.management import CommandError, call_command

from ezflow.conf import variables
from ezflow.conf.datadir import DataDir
from ezflow.management import base
from ezflow.server.sockets import address, listen

LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}


def _port(text: str) -> int:
    try:
        return variables.small_number(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _choose_base_url(data: DataDir, host: str, port: int) -> None:
    if not os.environ.get("EZFLOW_BASE_URL", "").strip():
        settings.EZFLOW_BASE_URL = f"http://{address(LOOPBACK_OF.get(host, host), port)}"
    data.remember_base_url(settings.EZFLOW_BASE_URL)


class Command(base.Command):
    help = "Migrate, then run web, workers and beat in one process."
    details = (
        "SIGTERM waits for running requests and calls. Ctrl-C or a second signal gives them 3 "
        "seconds, and unfinished work continues after the next start."
    )
    requires_system_checks = "__all__"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1")
        parser.add_argument("--port", default=8000, type=_port, help="default: 8000")

    def handle(self, host: str, port: int, **options: Any) -> None:
        # It loads the web app, which `ezflow --help` has no use for.
        from ezflow.server import embedded

        data = base.data_dir()
        with data.lock("server", wait=False) if data else nullcontext(True) as alone:
            if not alone:
                raise CommandError(
                    f"Another server is using {settings.EZFLOW_DATA_DIR}, at "
                    f"{settings.EZFLOW_BASE_URL}. Stop it, or set EZFLOW_DATA_DIR to another place."
                )
            listener = listen(host, port, advice="Choose another with --port or --host")
            if data:
                _choose_base_url(data, host, port)
                base.require_schema(may_create=True)
            else:
                call_command("migrate", interactive=False, verbosity=0)
            embedded.run(listener, partial(self._announce, self.prepare()))

    def prepare(self) -> str:
        """Return what to print when the server is up. Called once the database is ready."""
        if get_user_model().objects.exists():
            return base.table(self.pages())
        return f"{base.table(self.pages())}\n\nThere is no login yet: run `ezflow createsuperuser`."

    def pages(self) -> list[tuple[str, str]]:
        pages = [("Inbox", "/inbox/"), ("Admin", "/admin/"), ("API", "/api/v1/docs")]
        if settings.EZFLOW_MAILBOX:
            pages.insert(0, ("Mailbox", "/mailbox/"))
        return [(f"  {name}", settings.EZFLOW_BASE_URL + path) for name, path in pages]

    def _announce(self, details: str) -> None:
        self.stdout.write(
            f"EzFlow is running at {settings.EZFLOW_BASE_URL} (Ctrl-C stops it)\n\n{details}\n\n"
        )
        self.stdout.flush()
