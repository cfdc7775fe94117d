import json
import secrets
import shutil
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.db import transaction
from django.db.models import Q

import ezflow
from ezflow.conf.datadir import DataDir
from ezflow.conf.environment import EXAMPLE_STEPS
from ezflow.management import base
from ezflow.management.commands import serve
from ezflow.management.definitions import check_file, in_saving_order
from workflows.base_url import page_url
from workflows.catalog import save_workflow
from workflows.db.encryption import seal, unseal
from workflows.engine import start_job
from workflows.errors import UnreadableError
from workflows.files.file import File
from workflows.files.store import FileStore
from workflows.workspaces import connections, domains, keys, members, tenants
from workflows.workspaces.models import Mode, Role, Workspace

# The approver in examples/refund.yaml.
LOGIN = "ops@example.com"
# Whom the other examples ask.
COLLEAGUES = ("finance@example.com", "lead@example.com", "sales@example.com", "cfo@example.com")
REFUND = {"amount": 700, "customer": "Acme GmbH"}
QUOTE = b"Quote 1042\n\n1 laptop, 14 inches, 32 GB: 1,890.00 EUR\nValid for 30 days.\n"
# `make demo` runs it from a virtual environment that is not on the path.
PROGRAM = "ezflow" if shutil.which("ezflow") else sys.argv[0]
# The connection that the examples send mail over.
MAIL = "mail"
SEALED_AS = "The demo's login"


def examples() -> list[Path]:
    """Find the example files: inside the package in a wheel, and beside it in a checkout."""
    package = Path(ezflow.__file__).parent
    return sorted(package.glob("examples/*.yaml")) or sorted(package.parent.glob("examples/*.yaml"))


def _connect_mailbox(workspace: Workspace) -> None:
    for mode in Mode:
        taken = workspace.connections.filter(mode=mode, name=MAIL).exists()
        if settings.EZFLOW_MAILBOX and not taken:
            sender = {"from": "Example Shop <shop@example.com>"}
            connections.save_connection(workspace, mode, MAIL, "mailbox", sender)


def _add_colleagues(workspace: Workspace, owner: User) -> list[str]:
    """Give each a login with the owner's password. Someone who has an account keeps their own."""
    added = [address for address in COLLEAGUES if not _has_account(address)]
    for address in added:
        user = User.objects.create(username=address, email=address, password=owner.password)
        members.add_member(workspace, address, user=user)
    return added


def _has_account(address: str) -> bool:
    return User.objects.filter(Q(username__iexact=address) | Q(email__iexact=address)).exists()


def _start_jobs(workspace: Workspace) -> str:
    """Start the Jobs that a newcomer finds waiting, and say where to see them."""
    start_job(workspace, Mode.LIVE, "refund", input=REFUND, actor="demo")
    quote = FileStore(workspace.id, Mode.LIVE).save(File(QUOTE, "quote.txt"), actor="demo")
    purchase = {"item": "a laptop", "quote": quote}
    job = start_job(workspace, Mode.LIVE, "purchase", input=purchase, actor="demo").job
    job_page = page_url("admin:ezflow-job", workspace.slug, job.id)
    triggers_page = page_url("admin:ezflow-workflow-triggers", workspace.slug, "monthly-review")
    where = "in the mailbox" if settings.EZFLOW_MAILBOX else "by mail"
    return (
        f"1. A refund is waiting for your approval. Answer it {where}.\n"
        f"2. A purchase has started a child workflow, which asks finance {where},\n"
        f"   with a quote attached: {job_page}\n"
        f"3. A review is scheduled for the end of the month. To start it today,\n"
        f"   press Run now: {triggers_page}"
    )


@transaction.atomic
def _set_up(data: DataDir) -> str:
    """Set the demo up, and return what to try first."""
    workspace = Workspace.objects.filter(slug="default").first()
    workspace = workspace or tenants.create_workspace("default")
    login = {"password": secrets.token_urlsafe(12), "key": keys.new_key(workspace, Mode.LIVE)}
    user = User.objects.create_superuser(LOGIN, LOGIN, login["password"])
    members.add_member(workspace, LOGIN, Role.OWNER, user=user)
    login["approvers"] = ", ".join(_add_colleagues(workspace, user))
    domains.trust_domain(workspace, "example.com")
    _connect_mailbox(workspace)
    for example in in_saving_order(check_file(str(path)) for path in examples()):
        saved = save_workflow(workspace, example.source, actor="demo")
        if saved.version.number > 1:
            raise CommandError(
                f"The demo would replace your workflow {saved.workflow.slug!r}. "
                "Set EZFLOW_DATA_DIR to another place, or use `ezflow serve`."
            )
    things_to_try = _start_jobs(workspace)
    # The database holds only their hashes, and the next run has to print them again.
    data.demo_login.touch(mode=0o600)
    data.demo_login.write_bytes(seal(json.dumps(login).encode(), SEALED_AS))
    return things_to_try


def _credentials(data: DataDir) -> list[tuple[str, str]]:
    try:
        login = json.loads(unseal(data.demo_login.read_bytes(), SEALED_AS))
    except (FileNotFoundError, UnreadableError):
        login = {"password": "", "key": ""}
    password, key = login["password"], login["key"]
    if not User.objects.get(username=LOGIN).check_password(password):
        password = f"your own (`{PROGRAM} changepassword {LOGIN}` resets it)"
    if not keys.authenticate(key):
        key = f"none to show (`{PROGRAM} workspace new-key default` makes one)"
    rows = [("  Login", LOGIN), ("  Password", password), ("  API key", key)]
    if password == login["password"] and login.get("approvers"):
        rows.append(("  Approvers", f"{login['approvers']} (same password)"))
    return rows


class Command(serve.Command):
    help = "Run `serve` with a login, the examples and two Jobs that wait for approval."
    details = (
        "The first run makes the superuser ops@example.com an owner of the workspace `default`, "
        "trusts the domain example.com, and saves the examples and their connection `mail`. The "
        "examples' other approvers get logins with the same password. Every run prints the "
        "password and an API key, unless you have changed them. It works only without "
        "DATABASE_URL, and never replaces a workflow of yours."
    )

    def handle(self, *args: Any, **options: Any) -> None:
        if base.data_dir() is None:
            raise CommandError(
                "The demo would add a superuser and examples to the database at DATABASE_URL. "
                "Unset that, or use `ezflow serve`."
            )
        super().handle(*args, **options)

    def prepare(self) -> str:
        import_module(EXAMPLE_STEPS)
        data = DataDir(settings.EZFLOW_DATA_DIR)
        if User.objects.filter(username=LOGIN).exists():
            next_step = f"Start another refund: {PROGRAM} run refund --input '{json.dumps(REFUND)}'"
        else:
            next_step = _set_up(data)
        return f"{base.table([*self.pages(), *_credentials(data)])}\n\n{next_step}"
