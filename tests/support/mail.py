"""Reading EzFlow's mail and using the links in it, as a person or a program would."""

from urllib.parse import urlencode

from django.test import Client

from tests.support.smtp import Received
from waits.models import MailboxMessage

FORM = "application/x-www-form-urlencoded"
BROWSER = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}


def mails(to=None):
    """What is in the mailbox, oldest first."""
    kept = MailboxMessage.objects.order_by("id")
    return [
        Received("", [message.address], message.source.encode())
        for message in (kept.filter(address=to) if to else kept)
    ]


def links_in(mail):
    return [Link(url) for url in mail.link_urls]


def links_for(address):
    """The links in the one mail that `address` has."""
    [mail] = mails(address)
    return links_in(mail)


class Link:
    """Each call comes with no cookie and no CSRF token."""

    def __init__(self, url):
        self.url = url
        self.token = url.rpartition("/")[2]

    def call(self, method, body=b"", content_type="application/json", headers=None):
        client = Client(enforce_csrf_checks=True)
        return client.generic(method, self.url, body, content_type, headers=headers)

    def open(self):
        return self.call("GET", headers=BROWSER)

    def press(self, **fields):
        """Submit the page's form."""
        return self.call("POST", urlencode(fields), FORM, BROWSER)

    def post(self, body=b"", content_type="application/json"):
        return self.call("POST", body, content_type)
