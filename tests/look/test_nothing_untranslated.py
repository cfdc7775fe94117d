"""Every page and mail that a recipient sees, in a made-up language that has no Latin letters.

The data has none either, so a Latin word is a text that escaped translation. The language takes
Russian's code, which gives it dates in Cyrillic too.
"""

import re
import string

import lxml.html
import pytest
from django.test.signals import template_rendered

from tests.look.conftest import PNG, data_url, set_look
from tests.slack.conftest import flow as slack_flow
from tests.support.mail import mails
from tests.support.tour import DATA, Tour, visit_everything
from tools import messages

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
    return " ".join(
        root.xpath(f"//text()[not(parent::style | parent::script)] | {SPOKEN_ATTRIBUTES}")
    )


def latin_words(text):
    return re.findall("[A-Za-z]{2,}", NOT_WORDS.sub(" ", text))


@pytest.mark.parametrize("name", sorted(recipients_templates()))
def test_no_branch_of_a_template_has_words_outside_gettext(name):
    source = recipients_templates()[name].read_text()
    assert not re.search(r"{% load [^%]*\bi18n\b|\|(pluralize|date|timesince|timeuntil)\b", source)
    assert not re.search(r"""{{[^}]*\|(yesno|default):["'][^"']*[A-Z]""", source)
    without_tags = re.sub(r"{% block layout %}\w+|{%.*?%}|{{.*?}}|{#.*?#}", "", source)
    assert latin_words(readable_text(without_tags)) == []


@pytest.fixture
def tour(world, add_catalog):
    texts = [message.id for message in messages.extract() if message.id]
    add_catalog(
        "ru",
        {text: pseudo(text) if isinstance(text, str) else (pseudo(text[1]),) * 3 for text in texts},
    )
    set_look(world, name=DATA, logo=data_url(PNG), color="#0a7c59", language="ru")
    return Tour(world)


@pytest.fixture
def rendered_templates():
    names = set()

    def record(template, **_):
        names.add(template.name)

    template_rendered.connect(record)
    yield names
    template_rendered.disconnect(record)


def test_every_page_and_mail_is_translated(tour, rendered_templates, settings, smtp_server):
    visit_everything(tour, settings, smtp_server)
    assert all('<html lang="ru">' in page.text for page in tour.pages)
    texts = [readable_text(html) for html in (*(page.text for page in tour.pages), *tour.panels)]
    for mail in (*tour.sent, *mails()):
        texts += [mail.message["Subject"], mail.text]
        if mail.message.get_body(("html",)):
            texts.append(readable_text(mail.html))

    untranslated = {" ".join(words) for text in texts if (words := latin_words(text))}
    assert not untranslated, "\n".join(untranslated)
    assert set(recipients_templates()) - rendered_templates == set(), "Visit these in the tour."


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
