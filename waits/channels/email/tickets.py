"""The URLs of a mail's pixel, links and unsubscribe page.

Each carries what it needs, encrypted. So none can be forged, and all work after the Job is gone.
"""

import json

from django.conf import settings
from django.utils.http import urlsafe_base64_decode, urlsafe_base64_encode

from workflows.definition.values import Json, to_json
from workflows.errors import NotFoundError, UnreadableError
from workflows.sealing import seal, unseal

OPEN, CLICK, UNSUBSCRIBE = "o", "c", "u"


def url_prefix(purpose: str) -> str:
    return f"{settings.EZFLOW_BASE_URL.rstrip('/')}/m/{purpose}/"


def ticket_url(purpose: str, *contents: Json) -> str:
    sealed = seal(to_json(contents).encode(), _place(purpose))
    return url_prefix(purpose) + urlsafe_base64_encode(sealed)


def read_ticket(purpose: str, ticket: str) -> list[Json]:
    try:
        return list(json.loads(unseal(urlsafe_base64_decode(ticket), _place(purpose))))
    except (ValueError, UnreadableError):
        raise NotFoundError("link_not_found", "This link is not valid.") from None


def _place(purpose: str) -> str:
    return f"mail ticket {purpose}"
