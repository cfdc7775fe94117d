"""The URLs of a mail's pixel, links and unsubscribe page.

Each carries what it needs, encrypted. So none can be forged, and all work after the Job is gone.
"""

import json
import secrets
from collections.abc import Sequence
from contextlib import suppress

from django.utils.http import urlsafe_base64_decode, urlsafe_base64_encode

from waits.models import TicketKey
from workflows.base_url import public_url
from workflows.db.encryption import seal, unseal
from workflows.db.sql import reconnecting
from workflows.db.statements import Statement
from workflows.definition.values import Json, to_json
from workflows.errors import NotFoundError, UnreadableError
from workflows.ids import new_id

OPEN, CLICK, UNSUBSCRIBE = "o", "c", "u"

_KEYS = Statement(TicketKey.objects.order_by("id"))


def url_prefix(purpose: str) -> str:
    return public_url(f"/m/{purpose}/")


def ticket_keys() -> list[str]:
    """Returns the keys, making the first if need be. Two first mails at once make two."""
    keys = []
    for row in _KEYS.objects():
        with suppress(UnreadableError):
            keys.append(row.key)
    if not keys:
        row = TicketKey(id=new_id())
        row.key = secrets.token_urlsafe(32)
        row.save(force_insert=True)
        keys.append(row.key)
    return keys


def ticket_url(keys: Sequence[str], purpose: str, *contents: Json) -> str:
    sealed = seal(to_json(contents).encode(), _seal_context(purpose), keys)
    return url_prefix(purpose) + urlsafe_base64_encode(sealed)


def read_ticket(purpose: str, ticket: str) -> list[Json]:
    try:
        sealed = urlsafe_base64_decode(ticket)
        return list(json.loads(unseal(sealed, _seal_context(purpose), reconnecting(ticket_keys))))
    except (ValueError, UnreadableError):
        raise NotFoundError("link_not_found", "This link is not valid.") from None


def _seal_context(purpose: str) -> str:
    return f"mail ticket {purpose}"
