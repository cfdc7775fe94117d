"""Every page and mail that a recipient sees, in a made-up language that has no Latin letters.

The data has none either, so a Latin word is a text that escaped translation. The language takes
Russian's code, which gives it dates in Cyrillic too.
"""

import re
import string

import lxml.html
import pytest
from django.contrib.auth.models import User
from django.test import Client, RequestFactory
from django.test.signals import template_rendered
from django.utils import timezone

from approvals.panel import render_panel
from ezflow.accounts.invitations import invite
from tests.accounts.conftest import last_link
from tests.approvals.asking import ANN, BOB, BOSS, CAT, approval, approve_link, reject_link, wait_id
from tests.look.conftest import PNG, data_url, set_look
from tests.slack.conftest import flow as slack_flow
from tests.support.api import Api
from tests.support.forms import form_in
from tests.support.inbox import SignedIn
from tests.support.mail import BROWSER, Link, links_in, mails
from tools import messages
from workflows.workspaces.models import Member, Workspace

# Under a `templates/ezflow` folder. Every other template there is for recipients.
FOR_OPERATORS = ("admin/", "console/", "mailbox/", "api_docs.html")

CYRILLIC = str.maketrans(string.ascii_letters, "".join(map(chr, range(0x410, 0x410 + 52))))
# What a translation keeps as it is: placeholders and markup.
KEPT = re.compile(r"(%\(\w+\)s|<[^<>]*>)")
# Addresses, URLs, ids, Slack's mentions and dates, a key's name, the time zone, an error code.
NOT_WORDS = re.compile(
    r"\S+@\S+|http\S+|[0-9a-f-]{36}|<@\w+>|<!date|\{\w+\}|key ez_\w+|UTC|(?<=: )failed"
)
SPOKEN_ATTRIBUTES = (
    "//@title | //@alt | //@aria-label | //@placeholder | //input[@type='submit']/@value"
)
DATA = "данные"


def recipients_templates():
    folders = [messages.ROOT / package / "templates/ezflow" for package in messages.PACKAGES]
    found = {
        path.relative_to(folder).as_posix(): path
        for folder in folders
        for path in folder.rglob("*")
        if path.suffix in (".html", ".txt")
    }
    return {
        f"ezflow/{name}": path for name, path in found.items() if not name.startswith(FOR_OPERATORS)
    }


def pseudo(text):
    parts = KEPT.split(text)
    return "".join(part if at % 2 else part.translate(CYRILLIC) for at, part in enumerate(parts))


def readable_text(html):
    root = lxml.html.document_fromstring(f"{html}<p></p>")
    return " ".join(root.xpath(f"//text()[not(parent::style)] | {SPOKEN_ATTRIBUTES}"))


def latin_words(text):
    return re.findall("[A-Za-z]{2,}", NOT_WORDS.sub(" ", text))


@pytest.mark.parametrize("name", sorted(recipients_templates()))
def test_no_branch_of_a_template_has_words_outside_gettext(name):
    source = recipients_templates()[name].read_text()
    assert not re.search(r"{% load [^%]*\bi18n\b|\|(pluralize|date|timesince|timeuntil)\b", source)
    assert not re.search(r"""{{[^}]*\|(yesno|default):["'][^"']*[A-Z]""", source)
    without_tags = re.sub(r"{% block layout %}\w+|{%.*?%}|{{.*?}}|{#.*?#}", "", source)
    assert latin_words(readable_text(without_tags)) == []


class Tour:
    """Collects what a recipient reads, and the templates that it came from."""

    def __init__(self, world):
        self.world, self.texts, self.templates = world, [], set()
        self.input = {}
        self.browser = Client(headers=BROWSER | {"Accept-Language": "ru"})

    def rendered(self, template, **_):
        self.templates.add(template.name)

    def read(self, page, status=200):
        assert page.status_code == status, readable_text(page.text)
        assert '<html lang="ru">' in page.text
        self.texts.append(readable_text(page.text))
        return page

    def read_mail(self, mail):
        subject = mail.message["Subject"]
        self.texts += [subject, mail.text]
        if mail.message.get_body(("html",)):
            self.texts.append(readable_text(mail.html))

    def start(self, definition, mode="test"):
        return self.world.start(definition | {"name": DATA}, self.input, mode=mode)

    def ask(self, approvers=(ANN,), mode="test", **fields):
        return self.start(approval(approvers, **{"message": DATA} | fields), mode)


@pytest.fixture
def tour(world, add_catalog):
    texts = [message.id for message in messages.extract() if message.id]
    add_catalog(
        "ru",
        {text: pseudo(text) if isinstance(text, str) else (pseudo(text[1]),) * 3 for text in texts},
    )
    set_look(world, name=DATA, logo=data_url(PNG), color="#0a7c59", language="ru")
    tour = Tour(world)
    template_rendered.connect(tour.rendered)
    yield tour
    template_rendered.disconnect(tour.rendered)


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
    tour.texts.append(readable_text(panel))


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
    tour.read_mail(mail)
    tour.read(tour.browser.get(re.search(r"http\S+", mail.text)[0]))
    tour.read(tour.browser.get("/membership/invented/"), 404)


def visit_accounts(tour):
    browser = Client(enforce_csrf_checks=True, headers=BROWSER | {"Accept-Language": "ru"})
    Workspace.objects.update(slug="1")
    invite(Workspace.objects.get(), "guest@example.com")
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


def test_every_page_and_mail_is_translated(tour, settings, smtp_server):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    visit_links(tour)
    visit_reminders_and_reassignment(tour)
    visit_inbox(tour)
    visit_start_form(tour)
    visit_panel(tour)
    visit_sent_mail(tour)
    visit_notifications(tour)
    visit_accounts(tour)
    visit_login_and_membership(tour, settings, smtp_server)
    for mail in mails():
        tour.read_mail(mail)

    untranslated = {" ".join(words) for text in tour.texts if (words := latin_words(text))}
    assert not untranslated, "\n".join(untranslated)
    assert set(recipients_templates()) - tour.templates == set(), "Visit these in this test."


def test_slacks_messages_are_translated(tour, slack):
    timers = {"reminders": ["PT10M"], "escalate": {"after": "PT20M", "to": ["UCY"]}}
    tour.start(slack_flow(message=DATA, approvers=["UANN", "UBOB"], quorum=2, **timers), "live")
    for user in ("UANN", "UANN", "UCY"):
        slack.click(user, "approve")
        tour.world.work()
    tour.world.skip(hours=1)
    texts = [
        *(version["text"] for message in slack.messages for version in message.versions),
        *(button["text"]["text"] for button in slack.question.buttons(0).values()),
        *(text for _, text in slack.private),
    ]
    assert (len(slack.messages), len(slack.private)) == (3, 2)
    assert {word for text in texts for word in latin_words(text)} == set()
