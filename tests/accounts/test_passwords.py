import io

import pytest
from django.contrib.auth.models import User
from django.core.management import call_command

from ezflow.models import PasswordReset
from tests.accounts.conftest import (
    ANN,
    NEW_PASSWORD,
    PASSWORD,
    last_link,
    log_in,
    member_with_password,
    new_browser,
    who,
)
from tests.console.conftest import signed_in, url, words
from tests.support.forms import form_in
from tests.support.mail import mails
from tests.support.queries import queries
from workflows.workspaces.members import add_member
from workflows.workspaces.models import Identity, Member


def ask(address, **request):
    client = new_browser()
    client.defaults |= request
    return form_in(client.get("/password/reset/")).send(email=address, follow=True)


def test_an_address_logs_in_whatever_its_case_and_its_spellings_share_one_limit(world):
    User.objects.create_superuser("root", "Root@Bücher.example", PASSWORD)
    member_with_password(world.workspace, ANN, "owner", PASSWORD)
    for page in ("/login/", "/admin/login/"):
        assert who(log_in(f" {ANN.upper()} ", PASSWORD, url=page).client) == ANN
        assert who(log_in("root@BÜCHER.example", PASSWORD, url=page).client) == "root"
        assert "Username" not in new_browser().get(page).text
    spellings = [ANN[:n].upper() + ANN[n:] for n in range(5, 11)]
    assert [log_in(name, "guess").status_code for name in spellings] == [200] * 5 + [429]


def test_a_login_name_that_is_no_valid_address_still_logs_in(world):
    User.objects.create_user("Özil@Example.org", password=PASSWORD)
    assert who(log_in("Özil@Example.org", PASSWORD).client) == "Özil@Example.org"


@pytest.mark.parametrize("is_known_browser", [False, True])
def test_someone_who_guessed_too_often_gets_in_at_once_after_a_reset(world, is_known_browser):
    member_with_password(world.workspace, ANN)
    browser = log_in(ANN, "the old password").client if is_known_browser else new_browser()
    assert [log_in(ANN, "guess", browser).status_code for _ in range(6)][-1] == 429
    ask(ANN)
    world.work()
    form_in(new_browser().get(last_link(ANN))).send(**NEW_PASSWORD)
    assert who(log_in(ANN, PASSWORD, browser).client) == ANN


def test_a_link_sets_the_password_once_and_ends_other_sessions_and_links(world):
    member_with_password(world.workspace, ANN)
    thief = log_in(ANN, "the old password").client
    for _ in range(2):
        ask(ANN.upper(), HTTP_HOST="other.example")
        world.work()
    first, link = (mail.text.split("password:")[1].split()[0] for mail in mails(ANN))
    assert link.startswith("http://testserver/password/reset/")
    assert link.split("_")[-1].strip("/") not in str(list(PasswordReset.objects.values()))
    assert [new_browser().get(link).status_code for _ in range(2)] == [200, 200]

    form = form_in(new_browser().get(link))
    assert form.send(new_password1="1234", new_password2="1234").status_code == 400
    for _ in range(2):
        assert "is changed" in words(form.send(**NEW_PASSWORD, follow=True))
    assert [new_browser().get(each).status_code for each in (first, link)] == [404, 404]
    assert (who(thief), who(log_in(ANN, PASSWORD).client)) == ("", ANN)


@pytest.mark.parametrize("change", ["an hour", {"is_active": False}, {"email": "a@example.org"}])
def test_a_first_password_has_a_link_too_which_ends_in_time_or_with_a_change(world, change):
    add_member(world.workspace, ANN)
    ask(ANN)
    world.work()
    form = form_in(new_browser().get(last_link(ANN)))
    world.skip(hours=1) if change == "an hour" else User.objects.update(**change)
    assert form.send(**NEW_PASSWORD).status_code == 404
    assert not User.objects.get().has_usable_password()
    world.skip(hours=1)
    call_command("prune", stdout=io.StringIO())
    assert not PasswordReset.objects.exists()


def test_asking_reveals_nothing_about_which_accounts_exist(world, settings):
    settings.EZFLOW_OIDC_ISSUER = "https://id.example"
    member_with_password(world.workspace, ANN)
    User.objects.create_user("left@example.org", password="x", is_active=False)
    only_sso = add_member(world.workspace, "sso@example.org").user
    Identity.objects.create(user=only_sso, issuer="https://id.example", subject="1")
    seen = []
    for address in (ANN, "left@example.org", "sso@example.org", "nobody@example.org"):
        pages = []
        count = len(queries(lambda: pages.extend(ask(address) for _ in range(4))))  # noqa: B023
        seen.append((count, [(page.status_code, words(page)) for page in pages]))
    assert all(each == seen[0] for each in seen)
    assert [status for status, _ in seen[0][1]] == [200, 200, 200, 429]
    assert mails() == []
    world.work()
    assert [mail.message["To"] for mail in mails()] == [ANN] * 3


def test_one_client_can_ask_only_so_often(world):
    names = ["\0", "@", "x" * 5000, *(f"{n}@example.org" for n in range(18))]
    assert [ask(name).status_code for name in names] == [200] * 20 + [429]


def test_the_mail_is_tried_again_when_the_server_is_back(world, settings, smtp_server):
    settings.EZFLOW_EMAIL_URL = smtp_server.url
    member_with_password(world.workspace, ANN)
    smtp_server.refuse("451 Try later", times=1)
    ask(ANN)
    world.work()
    assert smtp_server.messages == []
    world.skip(minutes=10)
    [mail] = smtp_server.messages
    assert new_browser().get(mail.text.split("password:")[1].split()[0]).status_code == 200


def test_an_owner_with_no_way_to_log_in_does_not_free_the_last_one_who_has(world):
    owner = signed_in(world.workspace, "owner")
    me = member_with_password(world.workspace, "owner@default.example")
    owner.force_login(me)
    add_member(world.workspace, ANN, "owner")
    demote = url(world.workspace, "member-role", Member.objects.get(user=me).id)
    assert owner.post(demote, {"role": "operator"}).status_code == 409
    member_with_password(world.workspace, ANN)
    assert owner.post(demote, {"role": "operator"}).status_code == 302
