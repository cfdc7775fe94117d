"""Opens every page, and causes every mail, that a recipient can see.

The data has no Latin letters, so that a test can tell it from EzFlow's own words.
"""

import re

import pytest
from django.contrib.auth.models import User
from django.test import Client, RequestFactory
from django.utils import timezone

from approvals.panel import render_panel
from ezflow.accounts.invitations import invite
from tests.accounts.conftest import last_link
from tests.approvals.asking import ANN, BOB, BOSS, CAT, approval, approve_link, reject_link, wait_id
from tests.look.conftest import PNG
from tests.support.api import Api
from tests.support.forms import form_in
from tests.support.inbox import SignedIn, words_of
from tests.support.mail import BROWSER, Link, links_in, mails
from workflows.workspaces.models import Member, Workspace

DATA = "данные"


class Tour:
    """Collects the responses, the panels for a host's pages, and the mail that left by SMTP."""

    def __init__(self, world):
        self.world, self.input = world, {}
        self.pages, self.panels, self.sent = [], [], []
        self.browser = Client(headers=BROWSER | {"Accept-Language": "ru"})

    def read(self, page, status=200):
        assert page.status_code == status, words_of(page)
        self.pages.append(page)
        return page

    def start(self, definition, mode="test"):
        return self.world.start(definition | {"name": DATA}, self.input, mode=mode)

    def ask(self, approvers=(ANN,), mode="test", **fields):
        return self.start(approval(approvers, **{"message": DATA} | fields), mode)


FIELDS = [
    {"name": "a", "label": DATA, "type": "text", "min": 2, "max": 5, "required": True},
    {"name": "b", "label": DATA, "type": "number", "min": 1, "max": 5000},
    {"name": "c", "label": DATA, "type": "boolean"},
    {"name": "d", "label": DATA, "type": "select", "options": [DATA]},
    {"name": "e", "label": DATA, "type": "date"},
    {"name": "f", "label": DATA, "type": "money", "min": 1},
    {"name": "g", "label": DATA, "type": "json"},
    {"name": "h", "label": DATA, "type": "longtext", "max": 9},
]
WRONG = {
    "a": "я",
    "b": "1,250",
    "c": "?",
    "d": "?",
    "e": "?",
    "f": "0.123",
    "g": "{",
    "h": "я" * 10,
}
RIGHT = {
    "a": "да",
    "b": "1250.5",
    "c": "yes",
    "d": DATA,
    "e": "2027-01-31",
    "f": "1650.50",
    "g": "[1]",
    "h": DATA,
}


def visit_links(tour):
    tour.input["file"] = Api(tour.world.workspace, "test").post("files?name=7", PNG).json()
    tour.ask(details=[{DATA: DATA}, DATA], fields=FIELDS, attachments=["{{ input.file }}"])
    tour.input.clear()
    tour.read(tour.browser.get("/inbox/files/invented/"), 404)
    link = approve_link(ANN)
    tour.read(link.open())
    tour.read(reject_link(ANN).open())
    tour.read(link.press(**WRONG), 400)
    tour.read(link.press(**RIGHT, comment="я" * 1001), 400)
    tour.read(link.press(comment="я" * 70_000), 413)
    tour.read(link.press(**RIGHT, comment=DATA))
    tour.read(tour.browser.get(link.url), 404)

    send_back = approval([CAT], message=DATA, options=[{"id": "back", "label": DATA}])
    send_back["edges"].append({"from": "ask", "to": "late", "label": "back"})
    tour.start(send_back)
    link = links_in(mails(CAT)[-1])[2]
    tour.read(link.open())
    tour.read(link.press())

    tour.ask([CAT], requireLogin=True)
    tour.read(approve_link(CAT).press(), 403)

    callback = {"id": "ask", "type": "WAIT_FOR_CALLBACK", "recipients": BOB, "timeout": "P1D"}
    tour.start({"slug": "callback", "nodes": [callback]})
    [link] = links_in(mails(BOB)[-1])
    tour.read(link.open())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("waits.links.view.spend", lambda *_, **__: 1 / 0)
        tour.browser.raise_request_exception = False
        tour.read(tour.browser.post(link.url, "", "text/plain"), 500)
    tour.read(link.press())
    tour.start({"slug": "callback", "nodes": [callback | {"until": "payload.done"}]})
    tour.read(links_in(mails(BOB)[-1])[0].press())


def visit_reminders_and_reassignment(tour):
    escalate = {"after": "PT2H", "to": [BOSS]}
    run = tour.ask([ANN, BOB], "live", quorum=2, reminders=["PT1H"], escalate=escalate)
    tour.world.skip(hours=2)
    wait = f"waits/{wait_id(run)}"
    assert tour.world.api.post(f"{wait}/reassign", {"from": BOB, "to": CAT}).status_code == 200
    assert tour.world.api.post(f"{wait}/resend").status_code == 200
    tour.world.work()
    tour.read(reject_link(CAT).press())


def visit_inbox(tour):
    ann = SignedIn(tour.world.workspace, ANN)
    tour.read(ann.open())
    form = wait_id(tour.ask(fields=FIELDS))
    shared = wait_id(tour.ask([ANN, BOB], quorum=2, details={DATA: DATA}))
    approve_link(BOB).press(comment=DATA)
    digested = wait_id(tour.ask(notify="digest"))
    ask = {"to": [ANN], "message": DATA}
    assert tour.world.api.post("asks", ask).status_code == 201
    tour.world.skip(hours=1)
    for path in (
        "",
        "?q=я",
        f"{form}/",
        f"{shared}/",
        f"confirm/?decision=approve&wait={form}&wait={shared}",
    ):
        tour.read(ann.open(f"/inbox/{path}"))
    tour.read(ann.open("/inbox/confirm/"), 400)
    tour.read(ann.decide(form, **WRONG), 400)
    tour.read(ann.decide_many([form, shared]))
    tour.read(ann.decide(shared), 409)
    page = form_in(ann.open(f"/inbox/{digested}/"))
    tour.read(page.send(decision="approve"))
    tour.read(page.send(decision="reject"), 409)
    tour.read(ann.open("/inbox/decided/"))

    bob, today = SignedIn(tour.world.workspace, BOB), timezone.localdate()
    away = {"workspace": tour.world.workspace.slug, "to": ANN, "first": today, "last": "2999-01-01"}
    tour.read(bob.post("/inbox/delegation/", **away | {"last": ""}), 400)
    bob.post("/inbox/delegation/", **away)
    tour.read(bob.open("/inbox/delegation/"))
    held = wait_id(tour.ask([BOB], "live"))
    tour.read(ann.open())
    tour.read(ann.decide(held))
    tour.read(ann.open("/inbox/decided/"))
    bob.post("/inbox/delegation/", **away, end="yes")


def visit_start_form(tour):
    lines = {"name": "l", "label": DATA, "type": "list", "required": True, "fields": FIELDS[:1]}
    inputs = [*FIELDS, lines, {"name": "file", "label": DATA, "type": "file"}]
    more = {"slug": "form", "name": DATA, "inputs": inputs, "startForm": {"intro": DATA}}
    tour.world.save(approval([BOSS], message=DATA) | more)
    cat = SignedIn(tour.world.workspace, CAT)
    tour.read(cat.open("/inbox/requests/"))
    tour.read(cat.open("/inbox/start/default/invented/"), 404)
    form = form_in(tour.read(cat.open("/inbox/start/default/form/")))
    wrong, right = ({f"input.{k}": v for k, v in typed.items()} for typed in (WRONG, RIGHT))
    tour.read(form.send(add="l"), 422)
    tour.read(form.send(), 400)
    tour.read(form.send(**wrong), 400)
    tour.read(form.send(**right, **{"input.l.0.a": "да"}, follow=True))


def visit_panel(tour):
    request = RequestFactory().get("/orders/7/")
    request.user = SignedIn(tour.world.workspace, BOB).user
    definition = approval([BOB], message=DATA, fields=FIELDS) | {"name": DATA}
    for _ in range(2):
        tour.world.start(definition, subject="order-7")
    reject_link(BOB).press(comment=DATA)
    tour.world.work()
    panel = render_panel(request, "order-7", tour.world.workspace, "live", show_all=False)
    tour.panels.append(panel)


def visit_sent_mail(tour):
    mail = {"id": "mail", "type": "SEND_EMAIL", "connection": "mail", "to": BOB, "subject": DATA}
    mail |= {"text": DATA, "buttons": [{"label": DATA, "action": "yes"}]}
    nodes = [mail, {"id": "later", "type": "DELAY", "duration": "P1D"}]
    definition = {"slug": "mail", "nodes": nodes, "edges": [{"from": "mail", "to": "later"}]}
    Api(tour.world.workspace, "test").put(
        "connections/mail", {"kind": "mailbox", "settings": {"from": BOSS}}
    )
    tour.start(definition)
    sent = mails(BOB)[-1]
    for link in (*links_in(sent), Link(re.search(r"http\S+/m/u/\S+", sent.text)[0])):
        tour.read(link.open())
        tour.read(link.press())
    tour.read(link.post("undo=1", "application/x-www-form-urlencoded"))
    tour.read(tour.browser.get("/m/u/invented"), 404)


def visit_notifications(tour):
    Api(tour.world.workspace, "test").put(
        "subscriptions/1", {"events": ["job.failed"], "email": BOSS}
    )
    failing = {"slug": "2", "name": DATA, "nodes": [{"id": "_3", "type": "FAIL", "message": DATA}]}
    for _ in range(3):
        tour.start(failing)
    tour.world.skip(minutes=15)


def visit_login_and_membership(tour, settings, smtp_server):
    tour.read(tour.browser.get("/login/"))
    for status in (*[200] * 5, 429):
        tour.read(tour.browser.post("/login/", {"username": "я", "password": "я"}), status)
    Member.objects.create(workspace=tour.world.workspace, email="new@example.com")
    tour.browser.force_login(User.objects.create_user(DATA, "new@example.com"))
    tour.read(tour.browser.get("/membership/"))
    settings.EZFLOW_EMAIL_URL = smtp_server.url
    tour.read(tour.browser.post("/membership/", follow=True))
    [mail] = smtp_server.messages
    tour.sent.append(mail)
    tour.read(tour.browser.get(re.search(r"http\S+", mail.text)[0]))
    tour.read(tour.browser.get("/membership/invented/"), 404)


def visit_accounts(tour):
    browser = Client(enforce_csrf_checks=True, headers=BROWSER | {"Accept-Language": "ru"})
    workspace = Workspace.objects.filter(id=tour.world.workspace.id)
    workspace.update(slug="1")
    invite(workspace.get(), "guest@example.com")
    form = form_in(tour.read(browser.get(last_link("guest@example.com"), follow=True)))
    for password in ("", "я", "password"):
        tour.read(form.send(new_password1=password, new_password2=password), 400)
    tour.read(browser.get("/invitations/invented/"), 404)

    form = form_in(tour.read(browser.get("/password/reset/")))
    tour.read(form.send(email=ANN, follow=True))
    tour.world.work()
    form = form_in(tour.read(browser.get(last_link(ANN))))
    tour.read(form.send(new_password1=DATA * 2, new_password2=DATA * 2, follow=True))
    tour.read(browser.get(last_link(ANN)), 404)

    tour.read(browser.post("/inbox/", {"1": DATA}, headers={"Origin": "http://testserver"}), 403)
    tour.read(browser.post("/inbox/"), 403)
    tour.read(browser.get("/invented/"), 404)


def visit_everything(tour, settings, smtp_server):
    visit_links(tour)
    visit_reminders_and_reassignment(tour)
    visit_inbox(tour)
    visit_start_form(tour)
    visit_panel(tour)
    visit_sent_mail(tour)
    visit_notifications(tour)
    visit_accounts(tour)
    visit_login_and_membership(tour, settings, smtp_server)
