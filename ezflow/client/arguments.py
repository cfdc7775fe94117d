"""Converts the arguments that the calls of the Python API share."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal
from typing import TYPE_CHECKING, TypeAlias
from uuid import UUID

from workflows.errors import InvalidError

if TYPE_CHECKING:
    from django.contrib.auth.models import AbstractBaseUser, AnonymousUser

    from workflows.files.file import File
    from workflows.workspaces.models import Workspace

    # A user, such as `request.user`, or an email address.
    Person: TypeAlias = AbstractBaseUser | AnonymousUser | str

Key: TypeAlias = str | int | float | Decimal | UUID

ACTOR = "python"


def find_workspace(slug: str, mode: str) -> Workspace:
    from workflows.workspaces.tenants import get_workspace

    if mode not in ("live", "test"):
        raise InvalidError("invalid_mode", f'The mode is "live" or "test", not {mode!r}.')
    return get_workspace(slug)


def as_text(key: Key | None) -> str | None:
    """Turn a key into text. Other objects are left to be refused: their `str` is no stable key."""
    from workflows.definition.keys import key_text

    text: str | None = key_text(key)
    return text


def given_filters(**filters: object) -> dict[str, object]:
    """Return those that were given. None is refused, as it would list what is someone else's."""
    for name, value in filters.items():
        if value is None:
            message = f"`{name}` is None. To list them whatever their {name}, leave it out."
            raise InvalidError("invalid_request", message)
    return {name: value for name, value in filters.items() if value is not ...}


def file_saver(workspace: str, mode: str, key: Key | None) -> Callable[[File], object]:
    """Make the function that stores a call's files. A repeat of `key` gets the same values."""
    from workflows.files.store import FileStore

    def save(file: File) -> object:
        store = FileStore(find_workspace(workspace, mode).id, mode)
        return store.save(file, actor=ACTOR, key=None if key is None else str(as_text(key)))

    return save
