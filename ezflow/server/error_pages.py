"""A standalone installation's error pages. A host project keeps its own.

Apart from the one for a CSRF failure, they use neither the database nor the session.
"""

import sys
from collections.abc import Callable
from http import HTTPStatus

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.urls import reverse

from waits.web.kept_forms import offer_to_send_again, posted_fields
from waits.web.pages import is_browser, render_notice
from workflows.db.sql import OUTAGES
from workflows.translation import gettext
from workflows.workspaces.look import Look


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    why = gettext("It was too large, or could not be read. Nothing was changed.")
    return _page(request, gettext("That request was refused"), why, HTTPStatus.BAD_REQUEST)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    title = gettext("You may not open this page")
    why = gettext("Your account does not have the right to see it.")
    links: dict[str, str] = {gettext("Log in as someone else"): reverse("login")}
    return _page(request, title, why, HTTPStatus.FORBIDDEN, links)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    why = gettext("If you copied the link, check that you have all of it.")
    return _page(request, gettext("There is no such page"), why, HTTPStatus.NOT_FOUND)


def server_error(request: HttpRequest) -> HttpResponse:
    """Answer an unhandled error, with 503 if the database was away. The API does so itself."""
    title = gettext("Something went wrong")
    if not isinstance(sys.exception(), OUTAGES):
        why = gettext(
            "Try again in a moment. If it keeps happening, tell whoever runs this service."
        )
        return _page(request, title, why, HTTPStatus.INTERNAL_SERVER_ERROR)
    why = gettext("The database did not answer. Reload this page in a moment.")
    response = _page(request, title, why, HTTPStatus.SERVICE_UNAVAILABLE)
    response["Retry-After"] = 5
    return response


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Offer to send a form again if it is one of ours, whose token a later login has replaced."""
    is_ours = request.method == "POST" and _comes_from_our_page(request)
    fields = posted_fields(request) if is_ours else []
    url, route = request.get_full_path(), request.resolver_match
    if is_ours and route and route.url_name == "ezflow-invitation":
        # The first click of a double click has logged the person in.
        return HttpResponseRedirect(url)
    # The account's own password is not written back into a page.
    if is_ours and not {"password", "password1", "new_password1"} & dict(fields).keys():
        return offer_to_send_again(request, url, fields, bool(request.FILES), HTTPStatus.FORBIDDEN)
    why = gettext("Its page was out of date, or your browser refuses cookies. Nothing was changed.")
    links: dict[str, str] = {gettext("Open the form again"): url} if is_ours else {}
    return _page(request, gettext("Your form was not sent"), why, HTTPStatus.FORBIDDEN, links)


def _comes_from_our_page(request: HttpRequest) -> bool:
    """Check the Origin header, which a browser doesn't let another site write."""
    ours = [f"{request.scheme}://{request.get_host()}", *settings.CSRF_TRUSTED_ORIGINS]
    return request.headers.get("Origin") in ours


def explain_wrong_method(
    get_response: Callable[[HttpRequest], HttpResponseBase],
) -> Callable[[HttpRequest], HttpResponseBase]:
    """Give a page in place of Django's empty 405, which someone gets who opens `/logout/`."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        is_wrong = response.status_code == HTTPStatus.METHOD_NOT_ALLOWED
        if not (is_wrong and is_browser(request) and getattr(response, "content", None) == b""):
            return response
        title = gettext("There is no such page")
        why = gettext("This address belongs to a button. Opening it changes nothing.")
        page = _page(request, title, why, response.status_code)
        page["Allow"] = response["Allow"]
        return page

    return middleware


def _page(
    request: HttpRequest, title: str, why: str, status: int, links: dict[str, str] | None = None
) -> HttpResponse:
    """Render the error as a page for a browser, and as one line for a program."""
    if is_browser(request):
        links = (links or {}) | {gettext("Go to the start page"): reverse("home")}
        return render_notice(request, title, why, status, links)
    look = Look.plain(request)
    return HttpResponse(
        f"{look.translate(title)}. {look.translate(why)}\n",
        content_type="text/plain; charset=utf-8",
        status=status,
        headers={"Cache-Control": "no-store"},
    )
