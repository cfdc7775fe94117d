"""A mail's two bodies: what the author wrote, with the buttons, notices and tracking around it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from django.utils.safestring import mark_safe

from waits.channels.email import markup
from waits.channels.email.html_source import with_body_framed, with_links_replaced
from waits.channels.email.text_links import text_as_html, with_urls_replaced
from workflows.workspaces.look import Look


@dataclass(frozen=True)
class Extras:
    look: Look
    is_test: bool
    # Each button's label and URL.
    buttons: Sequence[tuple[str, str]]
    unsubscribe_url: str | None
    pixel_url: str | None


def text_body(text: str, html: str, extras: Extras, relink: Callable[[str], str]) -> str:
    written = markup.printable(text).strip("\n") or markup.html_as_text(html, with_links=True)
    context = vars(extras) | {"text": with_urls_replaced(written, relink)}
    return extras.look.render("ezflow/email/body.txt", context)


def html_body(
    text: str, html: str, extras: Extras, relink: Callable[[str], str], link_attribute: str
) -> str:
    """Builds the HTML body. `link_attribute`, if there is one, is set on every link."""
    context = vars(extras)
    notice = extras.look.render("ezflow/email/notice.html", context) if extras.is_test else ""
    ending = extras.look.render("ezflow/email/ending.html", context).strip()
    if html.strip():
        whole = with_body_framed(
            with_links_replaced(markup.printable(html), relink), notice, ending
        )
    else:
        written = with_links_replaced(text_as_html(markup.printable(text).strip("\n")), relink)
        parts = {"notice": notice, "text": written, "ending": ending}
        safe = {name: mark_safe(part) for name, part in parts.items()}
        whole = extras.look.render("ezflow/email/page.html", safe)
    return with_links_replaced(whole, str, link_attribute) if link_attribute else whole
