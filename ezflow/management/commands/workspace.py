import secrets
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.core.management import CommandError
from django.db import transaction

from ezflow.accounts.membership import how_to_get_an_account, how_to_log_in_first
from ezflow.management import base, invitations, people, subscriptions
from workflows.api.workspace import describe_workspace
from workflows.definition.values import format_time
from workflows.workspaces import domains, keys, look_settings, members, tenants
from workflows.workspaces.host_project import command_line, is_host_project
from workflows.workspaces.logos import MAX_LOGO_BYTES, Logo
from workflows.workspaces.models import DEFAULT_BUDGET, Mode, Role, Workspace
from workflows.workspaces.scopes import Scope

Report = tuple[object, str]
SHOWN_ONCE = "Keys and passwords are shown only this once."


def create(slug: str, member: list[str], role: str | None, budget: int, **_: Any) -> Report:
    workspace = tenants.create_workspace(slug, budget=budget)
    added = [_add_member(workspace, email, role) for email in member]
    live, test = (keys.new_key(workspace, mode) for mode in (Mode.LIVE, Mode.TEST))
    data = {"slug": slug, "budget": budget, "liveKey": live, "testKey": test, "members": added}
    rows = [("liveKey", live), ("testKey", test), *(("member", _describe(m)) for m in added)]
    return data, f"Created workspace {slug}.\n\n{base.table(rows)}\n\n{SHOWN_ONCE}"


def list_all(**_: Any) -> Report:
    workspaces = Workspace.objects.order_by("slug").prefetch_related("members", "keys", "domains")
    data = [
        {
            "slug": workspace.slug,
            "budget": workspace.budget,
            "members": [{"email": m.email, "role": m.role} for m in workspace.members.all()],
            "keys": [key.prefix for key in workspace.keys.all() if not key.revoked_at],
            "domains": [domain.name for domain in workspace.domains.all() if domain.verified_at],
        }
        for workspace in workspaces
    ]
    text = "\n\n".join(map(_summary, data))
    advice = f"Create one with {command_line('workspace create')}."
    return data, text or f"There are no workspaces. {advice}"


def _summary(workspace: dict[str, Any]) -> str:
    return base.table(
        [
            ("workspace", workspace["slug"]),
            ("budget", f"{workspace['budget']:,} a minute"),
            *(("member", _describe(member)) for member in workspace["members"]),
            *(("key", prefix) for prefix in workspace["keys"]),
            *(("domain", name) for name in workspace["domains"]),
        ]
    )


def add_member(slug: str, email: str, role: str | None, user: str | None, **_: Any) -> Report:
    account = None if user is None else _account_named(user)
    member = _add_member(tenants.get_workspace(slug), email, role, account)
    return member, f"Member of {slug}: {_describe(member)}"


def _account_named(login: str) -> Any:
    model = get_user_model()
    try:
        return model._default_manager.get(**{model.USERNAME_FIELD: login})
    except (model.DoesNotExist, ValueError, ValidationError):
        raise CommandError(f"No account has the {model.USERNAME_FIELD} {login!r}.") from None


def _add_member(
    workspace: Workspace, email: str, role: str | None, account: Any = None
) -> dict[str, str]:
    """Add a member. An account that has never had a way to sign in gets a first password."""
    # A host project's account may lack a password on purpose, as with single sign-on.
    is_hosts_account = is_host_project() and bool(
        account
        or workspace.members.filter(email=members.clean_address(email), user__isnull=False)
        or members.find_account(members.clean_address(email))
    )
    member = members.add_member(workspace, email, role, user=account)
    added = {"email": member.email, "role": member.role}
    user = member.user
    if user is None:
        added["note"] = how_to_get_an_account(member)
    elif not (settings.EZFLOW_PASSWORD_LOGIN or is_host_project()):
        added["note"] = how_to_log_in_first()
    elif not (is_hosts_account or user.last_login or user.has_usable_password()):
        added["password"] = secrets.token_urlsafe(12)
        user.set_password(added["password"])
        user.save(update_fields=["password"])
    return added


def _describe(member: dict[str, str]) -> str:
    password = f", password {member['password']}" if "password" in member else ""
    note = f". {member['note']}" if "note" in member else ""
    return f"{member['email']} ({member['role']}){password}{note}"


def remove_member(slug: str, email: str, **_: Any) -> Report:
    members.remove_member(tenants.get_workspace(slug), email)
    return {"removed": email}, f"Removed {email} from {slug}."


def new_key(slug: str, mode: str, scope: list[str] | None, name: str, **_: Any) -> Report:
    key = keys.new_key(tenants.get_workspace(slug), mode, scope or [Scope.ADMIN], name)
    return {f"{mode}Key": key}, key


def list_keys(slug: str, **_: Any) -> Report:
    data: list[dict[str, Any]] = [
        {
            "prefix": key.prefix,
            "name": key.name,
            "scopes": key.scopes.split(),
            "createdAt": format_time(key.created_at),
            "lastUsedAt": key.last_used_at and format_time(key.last_used_at),
        }
        for key in tenants.get_workspace(slug).keys.filter(revoked_at=None).order_by("id")
    ]
    rows = [(k["prefix"], ",".join(k["scopes"]), k["lastUsedAt"] or "-", k["name"]) for k in data]
    return data, base.table([("KEY", "SCOPES", "LAST USED", "NAME"), *rows])


def revoke_key(slug: str, key: str, **_: Any) -> Report:
    prefix = keys.revoke_key(tenants.get_workspace(slug), key).prefix
    return {"revoked": prefix}, f"Revoked {prefix}."


def trust_domain(slug: str, domain: str, **_: Any) -> Report:
    name = domains.trust_domain(tenants.get_workspace(slug), domain).name
    return {"name": name, "verified": True}, f"Workspace {slug} may now mail links to {name}."


def change_look(
    slug: str, name: str | None, logo: str | None, color: str | None, language: str | None, **_: Any
) -> Report:
    workspace = tenants.get_workspace(slug)
    if name is not None:
        look_settings.set_name(workspace, name or None)
    if color is not None:
        look_settings.set_color(workspace, color)
    if language is not None:
        look_settings.set_language(workspace, language)
    if logo is not None:
        look_settings.set_logo(workspace, _read_logo(Path(logo)) if logo else None)
    rows = [
        ("name", workspace.name),
        ("logo", "yes" if workspace.logo_digest else "none"),
        ("color", workspace.color or "default"),
        ("language", workspace.language),
    ]
    return describe_workspace(workspace), base.table(rows)


def _read_logo(path: Path) -> Logo:
    try:
        with path.open("rb") as file:
            return Logo.read(file.read(MAX_LOGO_BYTES + 1))
    except OSError as error:
        raise CommandError(f"Can't read {path}: {error.strerror}.") from None


class Command(base.Command):
    help = "Manage workspaces, with their members, API keys and domains."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(required=True, metavar="ACTION")

        def action(
            name: str, run: Callable[..., Report], summary: str, *positionals: str
        ) -> ArgumentParser:
            subparser = actions.add_parser(name, help=summary, description=summary)
            subparser.set_defaults(action=run)
            for positional in positionals:
                subparser.add_argument(positional, metavar=positional.upper())
            base.add_json_option(subparser)
            return subparser

        creating = action(
            "create",
            create,
            "create a workspace, and print its live and test API keys once",
            "slug",
        )
        creating.add_argument(
            "--member", action="append", default=[], metavar="EMAIL", help="a member to add"
        )
        creating.add_argument(
            "--budget",
            type=int,
            default=DEFAULT_BUDGET,
            metavar="N",
            help="the rate limit: starts, link uses and events per minute (default: %(default)s)",
        )
        action(
            "list", list_all, "list the workspaces with their members, keys and verified domains"
        )
        adding = action("add-member", add_member, "add a member, or change a role", "slug", "email")
        adding.add_argument("--user", metavar="LOGIN", help="the account that they sign in with")
        for subparser in (creating, adding):
            subparser.add_argument("--role", choices=Role.values, help="default: approver")
        action(
            "remove-member",
            remove_member,
            "remove a member, but keep their account",
            "slug",
            "email",
        )
        invitations.add_actions(action)
        people.add_actions(action)
        subscriptions.add_actions(action)
        keying = action("new-key", new_key, "create an API key, and print it once", "slug")
        base.add_mode_option(keying)
        keying.add_argument(
            "--scope",
            action="extend",
            nargs="+",
            choices=Scope.values,
            help="what the key may do (default: admin, which is everything but decide)",
        )
        keying.add_argument("--name", default="", help="the program that will use it")
        action("keys", list_keys, "list the API keys, with their scopes and last use", "slug")
        action(
            "revoke-key",
            revoke_key,
            "revoke an API key, given the key or its prefix",
            "slug",
            "key",
        )
        action(
            "trust-domain", trust_domain, "verify a domain without a DNS record", "slug", "domain"
        )
        looking = action("look", change_look, "show or change what recipients see", "slug")
        looking.add_argument("--name", help="the workspace's name in mails and on pages")
        looking.add_argument("--logo", metavar="FILE", help='a PNG, JPEG or GIF; "" removes it')
        looking.add_argument("--color", help='the accent color, such as "#0a7c59"')
        looking.add_argument("--language", help="a language code, such as de")

    def handle(self, action: Callable[..., Report], atomic: bool = True, **options: Any) -> None:
        base.require_schema(may_create=action is create)
        with transaction.atomic() if atomic else nullcontext():
            data, text = action(**options)
        self.report(data, text)
