"""Run data as a page may show it: with no link or credential, and even if it can't be decrypted."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from workflows.definition.values import Json
from workflows.errors import UnreadableError
from workflows.outbound.echoes import HIDDEN, hide_matches
from workflows.tokens import scrub

UNREADABLE = "This can't be decrypted."

_SECRET_NAME = r"(?:authorization|cookie|passw(?:or)?d|secret|token|(?:api|access|private)[-_]?key)"
_SECRET_KEY = re.compile(rf"{_SECRET_NAME}$", re.IGNORECASE)
_SECRET_PARAMETER = re.compile(rf"({_SECRET_NAME}=)[^&\s]+", re.IGNORECASE)
# An API key, and what stands for a callback's link in its step's input.
_OUR_SECRETS = re.compile(r"ez_(?:live|test)_[\w-]{20,}|(?<=/r/)placeholder[0-9a-f]{24}")


class Block(NamedTuple):
    """A value as indented JSON."""

    label: str
    text: str
    unreadable: bool = False


def without_secrets(value: Json) -> Json:
    return _without_named_secrets(hide_matches(scrub(value), _OUR_SECRETS))


def _without_named_secrets(value: Json) -> Json:
    if isinstance(value, str):
        return _SECRET_PARAMETER.sub(rf"\1{HIDDEN}", value)
    if isinstance(value, list):
        return list(map(_without_named_secrets, value))
    if isinstance(value, dict):
        return {
            key: HIDDEN if item and _SECRET_KEY.search(key) else _without_named_secrets(item)
            for key, item in value.items()
        }
    return value


def readable(read: Callable[[], Json], otherwise: Json = None) -> Json:
    try:
        return without_secrets(read())
    except UnreadableError:
        return otherwise


def words(read: Callable[[], Json]) -> str:
    return str(readable(read, UNREADABLE) or "")


def block(label: str, read: Callable[[], Json]) -> Block | None:
    try:
        value = without_secrets(read())
    except UnreadableError as error:
        return Block(label, error.message, unreadable=True)
    return None if value is None else Block(label, json.dumps(value, indent=2, ensure_ascii=False))
