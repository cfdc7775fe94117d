import html

import pytest
from django.test import Client
from django.urls import reverse
from django.utils.html import strip_tags

from workflows.workspaces.members import add_member


def url(workspace, page, *args):
    return reverse(f"admin:ezflow-{page}", args=[workspace.slug, *args])


def signed_in(workspace, role):
    client = Client()
    client.force_login(add_member(workspace, f"{role}@{workspace.slug}.example", role).user)
    return client


def words(response):
    """What a person reads on the page."""
    return " ".join(html.unescape(strip_tags(response.text)).split())


class Console:
    """A workspace's console, as one member uses it."""

    def __init__(self, workspace, role):
        self.workspace, self.client = workspace, signed_in(workspace, role)

    def get(self, page, /, *args, **query):
        return self.client.get(url(self.workspace, page, *args), query, follow=True)

    def read(self, page, /, *args, **query):
        return words(self.get(page, *args, **query))

    def post(self, page, /, *args, **fields):
        return self.client.post(url(self.workspace, page, *args), fields, follow=True)


@pytest.fixture
def operator(world):
    return Console(world.workspace, "operator")
