"""API keys. A key is random enough that its plain SHA-256 is safe to store and to look up."""

import hashlib
import secrets
from typing import NamedTuple

from django.db.models import F
from django.utils import timezone

from workflows.errors import InvalidError, NotFoundError
from workflows.sql import reconnecting
from workflows.statements import Given, Statement
from workflows.workspaces.models import ApiKey, Mode, Workspace

PREFIX_LENGTH = len("ez_live_") + 8
_BY_DIGEST = Statement(
    Workspace.objects.filter(keys__digest=Given("digest"), keys__revoked_at=None).annotate(
        key_mode=F("keys__mode")
    )
)


class Caller(NamedTuple):
    workspace: Workspace
    mode: str
    prefix: str


def new_key(workspace: Workspace, mode: str) -> str:
    """Returns the key itself, which is not stored and can't be shown again."""
    if mode not in Mode.values:
        raise InvalidError("invalid_mode", f"{mode!r} is not a mode: use live or test.")
    key = f"ez_{mode}_{secrets.token_hex(24)}"
    ApiKey.objects.create(
        workspace=workspace, mode=mode, prefix=key[:PREFIX_LENGTH], digest=_digest(key)
    )
    return key


def revoke_key(workspace: Workspace, key_or_prefix: str) -> ApiKey:
    prefix = key_or_prefix.strip()[:PREFIX_LENGTH]
    good_keys = ApiKey.objects.filter(workspace=workspace, revoked_at=None).order_by("id")
    key = next((key for key in good_keys if key.prefix == prefix), None)
    if key is None:
        raise NotFoundError(
            "key_not_found",
            f"Workspace {workspace.slug!r} has no key that begins {prefix!r}. "
            f"Its keys: {', '.join(key.prefix for key in good_keys) or 'none'}.",
        )
    key.revoked_at = timezone.now()
    key.save(update_fields=["revoked_at"])
    return key


def authenticate(key: str) -> Caller | None:
    """None if the key is unknown or revoked."""
    for workspace in reconnecting(lambda: _BY_DIGEST.objects(digest=_digest(key))):
        return Caller(workspace, workspace.key_mode, key[:PREFIX_LENGTH])
    return None


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
