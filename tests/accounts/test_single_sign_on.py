import io
import re

import pytest
from django.contrib.auth import authenticate
from django.contrib.auth.models import User
from django.core import checks
from django.core.management import CommandError, call_command
from django.test import Client

from ezflow.accounts.invitations import invite
from ezflow.conf.environment import SettingsError, parse
from tests.accounts.conftest import (
    ANN,
    NEW_PASSWORD,
    PASSWORD,
    begin_sso,
    last_link,
    log_in,
    member_with_password,
    new_browser,
    who,
)
from tests.console.conftest import words
from tests.support.forms import form_in, forms_in
from tests.support.oidc import new_key
from workflows.workspaces.members import add_member
from workflows.workspaces.models import Identity, Member


def sso(provider, client=None, url="/login/sso/"):
    client = client or new_browser()
    return client.get(begin_sso(provider, client, url), follow=True)


@pytest.fixture
def ann(world, provider):
    provider.logs_in(ANN.upper())
    return add_member(world.workspace, ANN).user


def test_it_ties_by_a_verified_address_once_and_then_goes_by_the_subject(world, provider, ann):
    add_member(world.workspace, "bob@example.org")
    first = sso(provider, url="/login/sso/?next=/inbox/decided/")
    assert (who(first.client), first.wsgi_request.path) == (ANN, "/inbox/decided/")
    assert sso(provider, url="/login/sso/?next=//other.example/").wsgi_request.path == "/inbox/"

    provider.logs_in("bob@example.org", verified=False)
    assert who(sso(provider).client) == ANN
    provider.logs_in(ANN, subject="her successor")
    refused = sso(provider)
    assert (who(refused.client), "tied to another login" in words(refused)) == ("", True)

    call_command("reset-sso", ANN, stdout=io.StringIO())
    with pytest.raises(CommandError, match="is tied to single sign-on"):
        call_command("reset-sso", ANN)
    assert (who(sso(provider).client), who(first.client)) == (ANN, "")
    User.objects.update(is_active=False)
    assert "deactivated" in words(sso(provider))


def test_a_doubtful_answer_lets_nobody_in(world, provider, ann, settings):
    User.objects.create_user("left@example.org")
    add_member(world.workspace, "kim@example.org")
    cases = [
        *(("person", {"email_verified": value}) for value in (False, "false", None, 1)),
        ("person", {"email": "stranger@example.org"}),
        ("person", {"email": "left@example.org"}),
        ("person", {"email": "\N{KELVIN SIGN}im@example.org"}),
        ("person", {"email": [ANN]}),
        ("id_claims", {"iss": "https://other.example"}),
        ("id_claims", {"aud": "another client"}),
        ("id_claims", {"aud": "another client", "azp": "ezflow"}),
        ("id_claims", {"nonce": "another"}),
        ("id_claims", {"nonce": None}),
        ("id_claims", {"exp": 1000}),
        ("id_claims", {"sub": ""}),
        ("id_claims", {"sub": "someone else", "email": None}),
    ]
    for part, change in cases:
        provider.logs_in(ANN)
        provider.id_claims = {}
        getattr(provider, part).update(change)
        page = sso(provider)
        assert (page.status_code in (400, 403), who(page.client)) == (True, ""), change
    provider.id_claims, provider.signing_key = {}, new_key()
    assert sso(provider).status_code == 400
    provider.signing_key, provider.metadata = provider.key, {"issuer": "https://other.example"}
    assert new_browser().get("/login/sso/").status_code == 502
    assert (Identity.objects.count(), User.objects.count()) == (0, 3)

    provider.metadata = {}
    assert who(sso(provider).client) == ANN


@pytest.mark.parametrize("is_careless", [False, True])
def test_a_replayed_code_lets_nobody_in(provider, ann, is_careless):
    provider.is_careless = is_careless
    hers, thief = new_browser(), new_browser()
    callback = begin_sso(provider, hers)
    assert thief.get(callback).status_code == 400
    assert hers.get(callback).status_code == 302
    assert hers.get(callback).status_code == 400
    own_state = begin_sso(provider, thief).partition("&")[2]
    assert thief.get(f"{callback.partition('&')[0]}&{own_state}").status_code == 400
    assert thief.get("/login/sso/callback/?error=access_denied").status_code == 400
    assert (who(hers), who(thief)) == (ANN, "")


def test_the_same_subject_at_another_issuer_is_another_person(provider, ann):
    Identity.objects.create(user=ann, issuer="https://earlier.example", subject="1001")
    provider.logs_in("stranger@example.org", subject="1001")
    assert sso(provider).status_code == 403


def test_sessions_from_an_earlier_issuer_stay_ended_when_the_account_is_tied_anew(provider, ann):
    stolen, hers = sso(provider).client, sso(provider).client
    member_with_password(Member.objects.get().workspace, "bob@example.org", password=PASSWORD)
    bobs = log_in("bob@example.org", PASSWORD).client
    Identity.objects.update(issuer="https://earlier.example")
    sso(provider, hers)
    assert (who(hers), who(stolen), who(bobs)) == (ANN, "", "bob@example.org")


def test_the_address_may_be_in_the_user_info_alone_and_a_superuser_needs_no_membership(
    world, provider
):
    User.objects.create_superuser("root", "root@example.org")
    provider.logs_in("root@example.org", verified="true")
    provider.id_claims = {"email": None, "email_verified": None}
    assert who(sso(provider).client) == "root"


def test_with_passwords_off_an_invited_person_accepts_after_single_sign_on(
    world, provider, settings
):
    settings.EZFLOW_PASSWORD_LOGIN = False
    invite(world.workspace, ANN)
    provider.logs_in(ANN)
    assert "use the link in the invitation" in words(sso(provider))
    page = new_browser().get(last_link(ANN), follow=True)
    assert not forms_in(page)
    start = re.search(r'href="(/login/sso/[^"]+)"', page.text)[1]

    provider.logs_in("mallory@example.org")
    assert sso(provider, page.client, start).status_code == 403
    provider.logs_in(ANN)
    form = form_in(sso(provider, page.client, start))
    assert not Member.objects.exists()
    assert form.send(**NEW_PASSWORD, follow=True).wsgi_request.path == "/inbox/"
    assert not Member.objects.get(email=ANN).user.has_usable_password()
    assert "ezlink" not in str([(each.path, each.body) for each in provider.requests])


def test_passwords_off_closes_every_password_route(world, provider, settings):
    root = member_with_password(world.workspace, ANN, password=PASSWORD)
    User.objects.update(is_superuser=True, is_staff=True)
    earlier = log_in(ANN, PASSWORD).client
    Client().post("/password/reset/", {"email": ANN})
    world.work()
    settings.EZFLOW_PASSWORD_LOGIN = False
    provider.logs_in(ANN)
    admin = sso(provider, Client()).client

    assert (who(earlier), who(admin)) == ("", ANN)
    assert authenticate(username=ANN, password=PASSWORD) is None
    for login in ("/login/", "/admin/login/"):
        page = new_browser().get(login).text
        assert ("/login/sso/" in page, "password" in page.partition("<body")[2]) == (True, False)
        assert Client().post(login, {"username": ANN, "password": PASSWORD}).status_code == 403
    routes = ["/password/", "/password/reset/", last_link(ANN), "/admin/password_change/"]
    for route in (*routes, f"/admin/auth/user/{root.id}/password/"):
        assert [admin.get(route).status_code, admin.post(route).status_code] == [403, 403], route
    out = io.StringIO()
    call_command("workspace", "add-member", "default", "bob@example.org", stdout=out)
    assert "single sign-on" in out.getvalue()
    assert not User.objects.get(username="bob@example.org").has_usable_password()


def test_settings_that_would_lock_people_out_are_refused(db, settings):
    def problems():
        found = checks.run_checks(tags=["ezflow", "database"], databases=["default"])
        return " ".join(each.msg for each in found if each.id in ("ezflow.E016", "ezflow.W008"))

    assert problems() == ""
    settings.EZFLOW_PASSWORD_LOGIN = False
    assert "nobody can log in" in problems()
    settings.EZFLOW_OIDC_ISSUER = "https://id.example"
    assert "lacks EZFLOW_OIDC_CLIENT_ID and EZFLOW_OIDC_CLIENT_SECRET" in problems()
    settings.EZFLOW_OIDC_CLIENT_ID = settings.EZFLOW_OIDC_CLIENT_SECRET = "x"
    assert problems() == ""
    User.objects.create_superuser("root")
    assert "root has no address" in problems()
    settings.ROOT_URLCONF = "tests.accounts.test_invitations"
    assert "do nothing in a host project" in problems()

    for variables, why in [
        ({"EZFLOW_PASSWORD_LOGIN": "False"}, "EZFLOW_OIDC_ISSUER is not set"),
        ({"EZFLOW_PASSWORD_LOGIN": "never"}, "must be true or false"),
        ({"EZFLOW_OIDC_ISSUER": "http://id.example"}, "must start with https://"),
        ({"EZFLOW_OIDC_ISSUER": "https://id.example"}, "EZFLOW_OIDC_CLIENT_SECRET is not set"),
    ]:
        with pytest.raises(SettingsError, match=why):
            parse(variables)
