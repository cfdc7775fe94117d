from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from ezflow.accounts.single_sign_on import untie
from ezflow.management import base
from workflows.workspaces.host_project import is_host_project


class Command(base.Command):
    help = "Unlink an account from its single sign-on identity. Its next login links it again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "address", metavar="ADDRESS", help="the account's email address or login name"
        )
        base.add_json_option(parser)

    def handle(self, address: str, **options: Any) -> None:
        if is_host_project():
            raise CommandError("In a host project, logging in is up to that project.")
        base.require_schema()
        name = untie(address).get_username()
        self.report({"untied": name}, f"Untied {name}. Their next login ties them by address.")
