from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from operator import or_
from typing import Any

from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.db.models import Q, QuerySet
from django.db.models.signals import pre_delete
from django.dispatch import receiver

from workflows.definition.addresses import (
    MAX_ADDRESS_LENGTH,
    normalize_address,
    parse_address,
    spellings,
)
from workflows.errors import ConflictError, InvalidError, NotFoundError
from workflows.workspaces.change_log import log_change
from workflows.workspaces.models import Member, Role, Workspace


def clean_address(address: str) -> str:
    """Return an address in its normal form, or refuse it."""
    try:
        return parse_address(address, allow_localhost=True)
    except ValueError:
        message = f"{address[:MAX_ADDRESS_LENGTH]!r} is not an email address."
        raise InvalidError("invalid_address", message) from None


@transaction.atomic
def add_member(
    workspace: Workspace, email: str, role: str | None = None, *, user: Any = None
) -> Member:
    """Add a member, an approver by default, or change the role or account of an existing one.

    Without `user`, the member is tied to the account that has this address, if that account can
    be trusted to own it. If no account has the address, one is created.
    """
    email = clean_address(email)
    if role is not None and role not in Role.values:
        raise InvalidError(
            "invalid_role", f"{role!r} is not a role: use one of {', '.join(Role.values)}."
        )
    member, created = Member.objects.get_or_create(
        workspace=workspace, email=email, defaults={"role": role or Role.APPROVER}
    )
    if created:
        log_change(workspace.id, f"Added {member} as an {member.role}.")
    set_role(member, role or member.role)
    if account := user or member.user or _account_to_tie(email):
        tie_account(member, account)
    return member


@transaction.atomic
def set_role(member: Member, role: str) -> None:
    if Member.objects.filter(id=member.id).exclude(role=role).update(role=role):
        log_change(member.workspace_id, f"Changed {member} from {member.role} to {role}.")
    member.role = role


@transaction.atomic
def tie_account(member: Member, user: Any) -> None:
    """Let `user` sign in as this member. The caller vouches that they are the same person."""
    if member.user_id == user.pk:
        return
    if other := Member.objects.filter(workspace_id=member.workspace_id, user=user).first():
        message = f"The account for {member} is already the member {other}, and would vote twice."
        raise ConflictError("already_member", f"{message} Remove that member first.")
    member.user = user
    member.save(update_fields=["user"])
    log_change(member.workspace_id, f"Tied {member} to the account {user.get_username()}.")


@transaction.atomic
def remove_member(workspace: Workspace, email: str) -> None:
    # By the exact text first: 0.1.0 let in members whose addresses would now be refused.
    members = Member.objects.filter(workspace=workspace)
    member = members.filter(email=email.strip().lower()).first()
    member = member or members.filter(email=clean_address(email)).first()
    if member is None:
        raise NotFoundError(
            "member_not_found", f"{email} is not a member of workspace {workspace.slug!r}."
        )
    member.delete()
    log_change(workspace.id, f"Removed {member}, who was an {member.role}.")


@receiver(pre_delete, sender=settings.AUTH_USER_MODEL)
def _log_memberships_lost(instance: Any, **_: Any) -> None:
    """Log the memberships that go with a deleted account."""
    for member in Member.objects.filter(user=instance):
        description = f"Removed {member}, who was an {member.role}, by deleting their account."
        log_change(member.workspace_id, description)


def is_host_project() -> bool:
    """Tell whether the accounts are another project's, where anyone may be able to sign up."""
    return bool(settings.ROOT_URLCONF != "ezflow.server.site_urls")


def unconfirmed_memberships(user: Any) -> QuerySet[Member]:
    """Find the members that have no account, and have an address that `user` claims."""
    claimed = [normalize_address(getattr(user, field) or "") for field in _address_fields()]
    return Member.objects.filter(user=None, email__in=claimed)


@contextmanager
def keeping_an_owner(workspace: Workspace) -> Iterator[None]:
    """Undo and refuse a change that takes away the last owner who can sign in."""

    def has_owner() -> bool:
        owners = workspace.members.filter(role=Role.OWNER).select_related("user")
        return any(owner.user and owner.user.is_active for owner in owners)

    with transaction.atomic():
        # Or two owners could each remove the other.
        Workspace.objects.select_for_update(no_key=True).get(id=workspace.id)
        had_owner = has_owner()
        yield
        if had_owner and not has_owner():
            message = "This is the workspace's last owner. Make someone else an owner first."
            raise ConflictError("last_owner", message)


def _address_fields() -> list[str]:
    """List the user model's fields that can hold an address, the login name first."""
    model = get_user_model()
    text_fields = {f.name for f in model._meta.fields if isinstance(f, models.CharField)}
    names = (model.USERNAME_FIELD, model.get_email_field_name())
    return [name for name in names if name in text_fields]


def _account_to_tie(email: str) -> Any:
    """Find or create the account for an address. None if the one that claims it has to prove it."""
    user = find_account(email)
    if user is None:
        return _create_account(email)
    is_staff = getattr(user, "is_staff", False) or getattr(user, "is_superuser", False)
    return user if is_staff or not is_host_project() else None


def find_account(email: str) -> Any:
    for field in _address_fields():
        any_spelling = reduce(or_, (Q(**{f"{field}__iexact": each}) for each in spellings(email)))
        users = get_user_model()._default_manager.filter(any_spelling)[:2]
        if len(users) > 1:
            raise ConflictError(
                "ambiguous_account",
                f"More than one account has the address {email}. Give each its own address.",
            )
        if users:
            return users[0]
    return None


def _create_account(email: str) -> Any:
    """Create an account with no password. None if the user model needs more than an address."""
    user = get_user_model()(**dict.fromkeys(_address_fields(), email))
    user.set_unusable_password()
    try:
        user.full_clean()
    except ValidationError:
        return None
    user.save()
    return user
