"""A host project's users and groups. They count only in its workspace `default`."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import FieldDoesNotExist, ValidationError
from django.db.models import QuerySet

from waits.recipients.person import Person
from workflows.errors import InvalidError
from workflows.workspaces.members import clean_address
from workflows.workspaces.models import Member


def all_users() -> QuerySet[Any]:
    return get_user_model()._default_manager.all()


def users_with_keys(keys: Iterable[str]) -> QuerySet[Any]:
    """Select users by primary keys in text. One that no user could have finds nobody."""
    field: Any = get_user_model()._meta.pk
    valid = []
    for key in keys:
        with suppress(ValidationError, ValueError):
            value = field.to_python(key)
            field.run_validators(value)
            valid.append(value)
    return all_users().filter(pk__in=valid)


def active_keys(keys: Collection[str]) -> set[str]:
    """Return those of these primary keys whose users exist and are active."""
    return {str(user.pk) for user in users_with_keys(keys) if user.is_active} if keys else set()


def has_active_column() -> bool:
    """Say whether `is_active` is stored. A host's user model may work it out instead."""
    return any(field.name == "is_active" for field in get_user_model()._meta.concrete_fields)


def django_groups() -> QuerySet[Any] | None:
    """Select the groups that users can be in. None if the user model has no groups."""
    try:
        model: Any = get_user_model()._meta.get_field("groups").related_model
        model._meta.get_field("name")
    except (FieldDoesNotExist, AttributeError):
        return None
    groups: QuerySet[Any] = model._default_manager.all()
    return groups


def people_for_users(workspace_id: int, users: Iterable[Any]) -> list[Person]:
    """Identify users. A member goes by the membership's address, which they can't edit."""
    users = list(users)
    members = Member.objects.filter(workspace_id=workspace_id, user__in=users)
    addresses = dict(members.values_list("user_id", "email"))
    return [
        Person(
            addresses.get(user.pk) or _typed_address(user),
            user=str(user.pk),
            is_host_user=user.pk not in addresses,
        )
        for user in users
    ]


def _typed_address(user: Any) -> str:
    try:
        return clean_address(getattr(user, user.get_email_field_name(), None) or "")
    except InvalidError:
        return ""
