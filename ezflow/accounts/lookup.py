"""Finding an account by what someone types, and the address at which an account is reached."""

import unicodedata
from contextlib import suppress
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import Q, QuerySet

from workflows.definition.addresses import normalize_address
from workflows.errors import InvalidError
from workflows.workspaces.members import claims_address, clean_address
from workflows.workspaces.models import Member

_MAX_LENGTH = 1000


def normalize_login(typed: str) -> str:
    """Return one form for all spellings of a login name. In an address, case doesn't matter."""
    name = unicodedata.normalize("NFKC", typed.strip()[:_MAX_LENGTH]).strip()
    return normalize_address(name) if "@" in name else name


def accounts_known_as(address: str) -> QuerySet[Any]:
    """Select the accounts that have this address, or are tied to a member who has it."""
    tied = Member.objects.filter(email=address).values("user")
    return get_user_model()._default_manager.filter(claims_address(address) | Q(pk__in=tied))


def find_login(typed: str) -> Any:
    """Find the one account that a login name or an address means, or return None.

    It makes one query whether or not there is such an account. It is for standalone installations.
    """
    name = normalize_login(typed)
    if not (name and name.isprintable()):
        return None
    if "@" not in name:
        return get_user_model()._default_manager.filter(username=name).first()
    as_typed = typed.strip()[:_MAX_LENGTH]
    # Also by the exact name, since SQLite ignores the case of ASCII letters only.
    exact = get_user_model()._default_manager.filter(username=as_typed)
    accounts = list(accounts_known_as(name) | exact)
    for candidates in (
        [each for each in accounts if each.username == as_typed],
        [each for each in accounts if normalize_address(each.username) == name],
        [each for each in accounts if normalize_address(each.email) == name],
        accounts,
    ):
        if candidates:
            return candidates[0] if len(candidates) == 1 else None
    return None


def address_of(user: Any) -> str:
    """Return where mail about a standalone installation's account goes, or "" if nowhere."""
    as_member = Member.objects.filter(user=user).order_by("id").values_list("email", flat=True)
    for text in (user.email, user.get_username(), *as_member[:1]):
        with suppress(InvalidError):
            return clean_address(text)
    return ""
