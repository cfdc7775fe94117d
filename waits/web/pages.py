"""Pages that extend `ezflow/page.html`: private, and with nothing from elsewhere."""

import base64
import hashlib
from collections.abc import Mapping
from functools import lru_cache
from http import HTTPStatus
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import mark_safe

from waits.web.zones import zone_script
from workflows.workspaces.colors import Colors
from workflows.workspaces.look import Look, look_of_visitor

PRIVATE_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "X-Robots-Tag": "noindex, nofollow",
}


def render_page(
    template: str,
    context: dict[str, Any],
    status: int = HTTPStatus.OK,
    request: HttpRequest | None = None,
    *,
    asks_zone: bool = False,
) -> HttpResponse:
    """Render a page, in the context's `look` or else in that of the signed-in person's workspace.

    Pass `request` only behind the login: a link's page must use no session.
    Its policy allows no script but, with `asks_zone`, the one that reports the browser's zone.
    """
    look = context.get("look") or (look_of_request(request) if request else Look())
    styles, policy = _styles_and_policy(look.color)
    if asks_zone:
        policy += f"; script-src {_hash_source(zone_script())}"
        zone, script = timezone.get_current_timezone_name(), mark_safe(zone_script())
        tag = format_html('<script data-zone="{}">{}</script>', zone, script)
        context = context | {"zone_script": tag}
    headers = PRIVATE_HEADERS | {"Content-Security-Policy": policy}
    headers["Content-Language"] = look.language.code
    if request is not None:
        # Under no-referrer a form posts `Origin: null`, which fails the CSRF check.
        headers["Referrer-Policy"] = "same-origin"
    html = look.render(template, context | {"styles": styles}, request)
    return HttpResponse(html, status=status, headers=headers)


def render_notice(
    request: HttpRequest,
    title: str,
    text: str,
    status: int,
    links: Mapping[str, str],
    look: Look | None = None,
) -> HttpResponse:
    """Render a page that says one thing, and has `links` by their labels. It uses no session."""
    context = {"title": title, "text": text, "links": links.items()}
    return render_page(
        "ezflow/notice.html", context | {"look": look or Look.plain(request)}, status
    )


def is_browser(request: HttpRequest) -> bool:
    """Tell whether a person will see the response as a page."""
    return "text/html" in request.headers.get("Accept", "")


def look_of_request(request: HttpRequest) -> Look:
    """Choose the look of a page behind the login. The operators' pages are always English."""
    is_admin = request.resolver_match and request.resolver_match.app_name == "admin"
    return Look() if is_admin else look_of_visitor(request)


@lru_cache
def _styles_and_policy(color: str) -> tuple[str, str]:
    """Return the styles, and a CSP that allows them inline, so that no static file is needed."""
    styles = render_to_string("ezflow/page.css")
    if color:
        styles += render_to_string("ezflow/look.css", {"colors": Colors.of(color)})
    return styles, (
        f"default-src 'none'; style-src {_hash_source(styles)}; img-src data:; frame-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
