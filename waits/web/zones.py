"""The viewer's time zone, which `zone.js` reports in a cookie."""

from collections.abc import Callable
from functools import cache, wraps
from importlib.resources import files
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from workflows.definition.timestamps import zone_names

ZONE_COOKIE = "ezflow_zone"

_View = Callable[..., HttpResponse]


def in_viewers_zone(view: _View) -> _View:
    """Make the browser's zone Django's current one for this view, unless a host has chosen one."""

    @wraps(view)
    def zoned(request: HttpRequest, **arguments: Any) -> HttpResponse:
        zone = zone_names().get(request.COOKIES.get(ZONE_COOKIE, "").upper())
        if zone is None or timezone.get_current_timezone() != timezone.get_default_timezone():
            return view(request, **arguments)
        with timezone.override(zone):
            return view(request, **arguments)

    return zoned


@cache
def zone_script() -> str:
    """Return the script's text, for the pages that load no file."""
    return files("waits").joinpath("static/ezflow/zone.js").read_text()
