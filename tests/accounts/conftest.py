import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from django.contrib.auth import get_user
from django.test import Client, RequestFactory

from tests.console.conftest import Console
from tests.support.forms import form_in
from tests.support.mail import BROWSER, mails
from tests.support.oidc import provider  # noqa: F401 (a fixture)
from workflows.workspaces.members import add_member

ANN = "ann@elsewhere.example"
PASSWORD = "plum tree at dusk"
NEW_PASSWORD = {"new_password1": PASSWORD, "new_password2": PASSWORD}


@pytest.fixture
def owner(world):
    return Console(world.workspace, "owner")


def new_browser():
    return Client(enforce_csrf_checks=True, headers=BROWSER)


def who(client):
    """The login name of whoever the client is logged in as, or ""."""
    request = RequestFactory().get("/")
    request.session = client.session
    return get_user(request).get_username()


def last_link(address):
    return re.search(r"http\S+", mails(address)[-1].text)[0]


def member_with_password(workspace, address, role=None, password="the old password"):
    user = add_member(workspace, address, role).user
    user.set_password(password)
    user.save()
    return user


def log_in(name, password, client=None, url="/login/"):
    page = (client or new_browser()).get(url, follow=True)
    return form_in(page).send(username=name, password=password, follow=True)


def begin_sso(provider, client, url="/login/sso/"):  # noqa: F811
    """Go to the provider, and return the URL that it sends the browser back to."""
    return provider.authorize(dict(parse_qsl(urlsplit(client.get(url)["Location"]).query)))
