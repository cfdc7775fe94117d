"""Every page, in a real browser: axe-core in light and dark, a phone's width, and the keyboard.

Django's test client fetches the pages, and the browser is handed its responses. That reaches the
pages which follow a POST as cheaply as the others.
"""

import re
from urllib.parse import urlsplit

import lxml.html
import pytest
from django.http import HttpResponse
from django.test import Client
from django.urls import URLResolver, get_resolver
from playwright.sync_api import expect

from tests.console.conftest import Console, url
from tests.console.stories import ORDER
from tests.console.test_roles import Furnished
from tests.look.conftest import PNG, data_url, set_look
from tests.support.accessibility import PHONE, find_barriers, find_misfits
from tests.support.mail import BROWSER
from tests.support.tour import Tour, visit_everything
from tests.webhooks.vendors import SHA256, TO_EVENT, connect, sha256
from waits.models import MailboxMessage
from workflows.api.routes import ROOT
from workflows.workspaces.tenants import create_workspace

SITE = "https://testserver"
# They answer a program, redirect, or give a file. The console's are known by their answers.
NOT_PAGES = {
    *("ezflow-healthz", "ezflow-readyz", "ezflow-metrics", "ezflow-hook", "favicon.ico"),
    *("home", "ezflow-invitation-link", "ezflow-sso", "ezflow-pixel", "ezflow-click"),
    *("ezflow-inbox-attachment", "ezflow-mailbox-reply", "ezflow-mailbox-html"),
    "admin:ezflow_console_changelist",
}
# The site admin's pages are Django's own.
SITE_ADMIN = re.compile("admin:(?!ezflow|login)")
CHILD = "slug: child\nnodes: [{id: rest, type: DELAY, duration: P9D}]"
PARENT = "slug: parent\nnodes: [{id: run, type: RUN_WORKFLOW, workflow: child}]"


def url_names(resolver, namespace=""):
    for entry in resolver.url_patterns:
        if isinstance(entry, URLResolver):
            yield from url_names(entry, f"{entry.namespace}:" if entry.namespace else namespace)
        elif ROOT not in str(entry.pattern):  # tests/api has the page of the API.
            yield namespace + (entry.name or str(entry.pattern))


def is_page(response):
    return not response.streaming and response.content[:20].lower().startswith(b"<!doctype html")


def markup_of(response):
    """The kinds of element on a page, each with its class, what names it, and its parent's tag."""

    def kind(element):
        naming = sorted(name for name in element.attrib if name.startswith(("aria", "role", "alt")))
        label = getattr(element, "label", None) is not None
        return element.tag, element.get("class"), element.get("type"), label, *naming

    elements = lxml.html.fromstring(response.text).iterfind(".//*")
    return {(each.getparent().tag, kind(each), bool(each.text_content())) for each in elements}


class Viewer:
    """Hands responses to the browser. Of what they ask for, it serves only what needs no login."""

    def __init__(self, page):
        self.page, self.client, self.next = page, Client(), None
        self.visited, self.audited, self.barriers = set(), set(), {}
        page.route(f"{SITE}/**", self._answer)

    def show(self, response):
        self.next = response
        self.page.goto(SITE + response.wsgi_request.get_full_path())

    def _answer(self, route):
        path, response = urlsplit(route.request.url).path, HttpResponse(status=204)
        if self.next and route.request.is_navigation_request():
            response, self.next = self.next, None
        elif path.startswith("/static/"):
            response = self.client.get(path)
        # The mailbox reloads itself.
        headers = {name: value for name, value in response.items() if name != "Refresh"}
        route.fulfill(headers=headers, body=response.getvalue())

    def check(self, response):
        """Open the page on a phone, unless one like it was. Run axe-core if it has new markup."""
        request, markup = response.wsgi_request, markup_of(response)
        name = request.resolver_match and request.resolver_match.view_name
        is_new = not markup <= self.audited
        if is_new or name not in self.visited:
            self.show(response)
            if found := find_barriers(self.page) if is_new else find_misfits(self.page):
                self.barriers[request.get_full_path()] = found
        self.audited |= markup
        self.visited.add(name)


def console_pages(world, admin_user):
    acme = Furnished(world)
    owner = Console(world.workspace, "owner")
    owner.client.force_login(admin_user)
    owner.client.defaults["HTTP_ACCEPT"] = BROWSER["Accept"]
    sha256({"type": "paid"}).post(connect(world, SHA256, **TO_EVENT))
    world.save(ORDER.replace("P2D", "P3D"))
    queries = {"jobs-cancel": {"all": "on", "mode": "test"}, "jobs-retry": {"all": "on"}}
    for name, address in acme.addresses("default"):
        yield owner.client.get(address, queries.get(name))
    for run in acme.jobs[1:]:
        yield owner.get("job", run.id)
    yield owner.get("connection", "live", "vendor")
    yield owner.get("connection-new", "webhook", preset="stripe")
    yield owner.get("storage", workflow="count")
    yield owner.get("waits", mode="test")
    world.save(CHILD)
    yield owner.get("job", world.start(PARENT).id)
    owner.post("workflow-run", "nightly", "night")
    owner.post("workflow-pause", "nightly")
    yield owner.get("workflow-triggers", "nightly")
    yield owner.get("workflow", "invented")
    yield owner.post("subscription-new")
    yield owner.post("key-new", mode="test", scopes="admin")
    subscription = {"name": "hook", "mode": "test", "events": "job.failed"}
    yield owner.post("subscription-new", **subscription, url="https://hooks.example.com/")

    empty = create_workspace("empty")
    for name in ("overview", "jobs", "workflows", "settings", "connections"):
        yield owner.client.get(url(empty, name))

    mail = MailboxMessage.objects.earliest("id").id
    for address in ("/mailbox/", f"/mailbox/{mail}/", "/password/", "/unsent/gone/", "/logout/"):
        yield owner.client.get(address)
    for address in ("/admin/login/", "/login/sso/callback/"):
        yield Client(headers=BROWSER).get(address)


def recipients_pages(world, settings, smtp_server):
    set_look(world, logo=data_url(PNG), color="#0a7c59")
    tour = Tour(world)
    visit_everything(tour, settings, smtp_server)
    return tour.pages


@pytest.mark.slow
def test_no_page_has_a_barrier(world, page, admin_user, settings, smtp_server):
    viewer, not_pages = Viewer(page), set(NOT_PAGES)
    page.set_viewport_size(PHONE)
    for response in console_pages(world, admin_user):
        assert not response.has_header("Location"), response.wsgi_request.path
        if is_page(response):
            viewer.check(response)
        else:
            not_pages.add(response.resolver_match.view_name)
    for response in recipients_pages(world, settings, smtp_server):
        viewer.check(response)

    assert viewer.barriers == {}
    ours = {name for name in url_names(get_resolver()) if not SITE_ADMIN.match(name)}
    assert ours - viewer.visited - not_pages == set(), "Visit these here, or in the tour."


def test_the_keyboard_works_the_menu_of_a_phone(world, page):
    Viewer(page).show(Console(world.workspace, "owner").get("connections"))
    menu, press = page.get_by_role("navigation", name="Console"), page.keyboard.press
    expect(menu).to_be_visible()
    press("Tab")
    press("Enter")
    press("Tab")
    expect(page.get_by_role("link", name="Members")).to_be_focused()

    page.set_viewport_size(PHONE)
    assert page.get_by_role("main").bounding_box()["y"] < 60
    page.get_by_role("button", name="Menu").press("Enter")
    for _ in range(3):
        press("Tab")
    expect(menu.get_by_role("link", name="Overview")).to_be_focused()
    press("Escape")
    expect(menu).to_be_hidden()
    expect(page.get_by_role("button", name="Menu")).to_be_focused()
