"""Rate limits on logins and on mail about accounts. They are counted in the database."""

import ipaddress
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.crypto import salted_hmac

from ezflow.models import LoginAttempt
from workflows.db import clock


class Limit(NamedTuple):
    """Allows `attempts` within any `window`. `counter` comes from `counter_name`."""

    counter: str
    attempts: int
    window: timedelta


def count_attempt(limits: Sequence[Limit]) -> QuerySet[LoginAttempt] | None:
    """Count an attempt and return its rows, or return None if it is past one of the limits.

    A refused attempt doesn't count. Deleting the rows takes back one that was allowed.
    """
    now = clock.now()
    # Stored before it is counted, so that attempts made together can't all be let through.
    created = LoginAttempt.objects.bulk_create(
        LoginAttempt(counter=limit.counter, at=now, window=limit.window) for limit in limits
    )
    attempt = LoginAttempt.objects.filter(id__in=[row.id for row in created])
    for limit in limits:
        recent = LoginAttempt.objects.filter(counter=limit.counter, at__gt=now - limit.window)
        if recent.count() > limit.attempts:
            attempt.delete()
            return None
    return attempt


def counter_name(kind: str, text: object) -> str:
    """Hash a counter's name with a key, since people type their passwords as their login names."""
    return salted_hmac(f"ezflow.login.{kind}", str(text), algorithm="sha256").hexdigest()


def client_network(request: HttpRequest) -> str:
    """Find the client's address, trusting X-Forwarded-For only from a private network."""
    peer = request.META.get("REMOTE_ADDR", "")
    forwarded = request.headers.get("X-Forwarded-For", "").split(",")[-5:]
    for hop in (peer, *reversed(forwarded)):
        try:
            address = ipaddress.ip_address(hop.strip())
        except ValueError:
            break
        address = getattr(address, "ipv4_mapped", None) or address
        # One IPv6 subscriber has a whole /64.
        peer = str(ipaddress.ip_network((address, 32 if address.version == 4 else 64), False))
        if address.is_global:
            break
    return str(peer)
