from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import models, transaction

from workflows.errors import ConflictError, InvalidError, NotFoundError
from workflows.workspaces.models import Member, Role, Workspace

_MAX_ADDRESS = 254


def clean_address(address: str) -> str:
    cleaned = address.strip().lower()
    try:
        validate_email(cleaned)
        if len(cleaned) <= _MAX_ADDRESS and cleaned.isprintable():
            return cleaned
    except ValidationError:
        pass
    raise InvalidError("invalid_address", f"{address[:_MAX_ADDRESS]!r} is not an email address.")


@transaction.atomic
def add_member(
    workspace: Workspace, email: str, role: str | None = None, *, user: Any = None
) -> Member:
    """Adds a member, an approver by default, or changes the role or account of an existing one.

    Without `user`, a new member signs in with the account that has this address now.
    """
    email = clean_address(email)
    if role is not None and role not in Role.values:
        raise InvalidError(
            "invalid_role", f"{role!r} is not a role: use one of {', '.join(Role.values)}."
        )
    member, _ = Member.objects.get_or_create(workspace=workspace, email=email)
    member.role = role or member.role
    member.user = user or member.user or _find_account(email) or _create_account(email)
    others = Member.objects.filter(workspace=workspace, user=member.user).exclude(id=member.id)
    if member.user and (other := others.first()):
        message = f"The account for {email} is already the member {other}, and would vote twice."
        raise ConflictError("already_member", f"{message} Remove that member first.")
    member.save()
    return member


def remove_member(workspace: Workspace, email: str) -> None:
    removed, _ = Member.objects.filter(workspace=workspace, email=clean_address(email)).delete()
    if not removed:
        raise NotFoundError(
            "member_not_found", f"{email} is not a member of workspace {workspace.slug!r}."
        )


@contextmanager
def keeping_an_owner(workspace: Workspace) -> Iterator[None]:
    """Undoes and refuses a change that takes away the last owner who can sign in."""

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
    """The user model's fields that can hold an address, the login name first."""
    model = get_user_model()
    text_fields = {f.name for f in model._meta.fields if isinstance(f, models.CharField)}
    names = (model.USERNAME_FIELD, model.get_email_field_name())
    return [name for name in names if name in text_fields]


def _find_account(email: str) -> Any:
    for field in _address_fields():
        users = get_user_model()._default_manager.filter(**{f"{field}__iexact": email})[:2]
        if len(users) > 1:
            raise ConflictError(
                "ambiguous_account",
                f"More than one account has the address {email}. Give each its own address.",
            )
        if users:
            return users[0]
    return None


def _create_account(email: str) -> Any:
    """An account with no password yet, or None if the user model needs more than an address."""
    user = get_user_model()(**dict.fromkeys(_address_fields(), email))
    user.set_unusable_password()
    try:
        user.full_clean()
    except ValidationError:
        return None
    user.save()
    return user
