"""Shows the URLs in an approval's details as links, each with its own address as its text."""

from urllib.parse import urlsplit

from django import template
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from waits.channels.email.text_links import split_at_urls

register = template.Library()

_LINK = '<a href="{0}" dir="ltr" target="_blank" rel="noopener noreferrer nofollow">{0}</a>'


@register.filter
def with_links(text: str) -> SafeString:
    pieces = (
        format_html(_LINK, piece) if place % 2 and _reads_true(piece) else escape(piece)
        for place, piece in enumerate(split_at_urls(str(text)))
    )
    return mark_safe("".join(pieces))


def _reads_true(url: str) -> bool:
    """Tell whether the host that a person reads is the one that a browser would go to."""
    try:
        host = urlsplit(url).netloc
    except ValueError:
        return False
    return bool(host) and host.isascii() and url.isprintable() and not set(host) & set("@\\%")
