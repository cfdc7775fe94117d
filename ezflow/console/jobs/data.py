"""Run data as a page may show it: with no link or credential, and even if it can't be decrypted."""

import json
from collections.abc import Callable
from typing import NamedTuple

from workflows.definition.values import Json
from workflows.errors import UnreadableError
from workflows.redaction.credentials import hide_credentials

UNREADABLE = "This can't be decrypted."


class Block(NamedTuple):
    """A value as indented JSON."""

    label: str
    text: str
    unreadable: bool = False


def readable(read: Callable[[], Json], otherwise: Json = None) -> Json:
    try:
        return hide_credentials(read())
    except UnreadableError:
        return otherwise


def words(read: Callable[[], Json]) -> str:
    return str(readable(read, UNREADABLE) or "")


def block(label: str, read: Callable[[], Json], hide: Callable[[Json], Json]) -> Block | None:
    """Read a value and format it. `hide` is the method of the Job's `Redaction` that suits it."""
    try:
        value = hide(read())
    except UnreadableError as error:
        return Block(label, error.message, unreadable=True)
    return None if value is None else Block(label, json.dumps(value, indent=2, ensure_ascii=False))
