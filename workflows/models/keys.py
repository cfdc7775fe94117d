"""Checks the keys that rows are searched by: sessions, correlation ids and idempotency keys."""

import hashlib

from workflows.definition.values import MAX_KEY_LENGTH, is_searchable
from workflows.errors import InvalidError
from workflows.link_tokens import holds_token


def checked_key(key: object, what: str) -> str:
    if not isinstance(key, str) or not is_searchable(key):
        rule = f"text of 1 to {MAX_KEY_LENGTH} characters, with no control characters"
        raise InvalidError("invalid_key", f"{what} must be {rule}.")
    return key


def storable_key(key: object, what: str) -> str:
    """Also refuses a link: keys are stored in the clear, and hiding part could make two alike."""
    if holds_token(text := checked_key(key, what)):
        raise InvalidError("invalid_key", f"{what} holds a link, and a link is never stored.")
    return text


def digest_of_key(key: str) -> str:
    return hashlib.sha256(checked_key(key, "The idempotency key").encode()).hexdigest()
