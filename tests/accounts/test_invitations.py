import copy
import io
import json

import pytest
from django.apps import apps
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.core.management import call_command
from django.urls import include, path

from ezflow.accounts import invitations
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
from tests.console.conftest import words
from tests.support.forms import form_in, forms_in
from tests.support.mail import mails
from waits.models import MailboxMessage
from workflows.workspaces.look_settings import set_name
from workflows.workspaces.members import add_member, remove_member, set_role
from workflows.workspaces.models import Change, Invitation, Member
from workflows.workspaces.recipients import why_not_mailable
from workflows.workspaces.tenants import create_workspace


def invite(owner, address=ANN, role="approver"):
    return owner.post("invitation-new", email=address, role=role)


def open_link(address=ANN, client=None):
    return (client or new_browser()).get(last_link(address), follow=True)


def roles():
    return dict(Member.objects.exclude(email="owner@default.example").values_list("email", "role"))


@pytest.mark.parametrize("address", [ANN, "o'neil@example.org", f"{'a' * 60}@{'b.' * 60}org"])
def test_it_is_no_membership_until_it_is_accepted(world, owner, address):
    listed = invite(owner, f" {address.upper()}", "operator")
    assert f"{address} Operator owner@default.example Expires" in words(listed)
    for method in ("head", "get", "get"):
        assert getattr(new_browser(), method)(last_link(address), follow=True).status_code == 200
    assert (roles(), User.objects.count()) == ({}, 1)
    assert why_not_mailable(world.workspace.id, address)

    form = form_in(open_link(address))
    for first, second, why in [
        ("", "", "Choose a password"),
        (PASSWORD, "another", "differ"),
        ("sh0rt", "sh0rt", "at least 8"),
        ("password", "password", "too common"),
    ]:
        refused = form.send(new_password1=first, new_password2=second)
        assert (refused.status_code, why in words(refused), roles()) == (400, True, {})
    assert "Overview" in words(form.send(**NEW_PASSWORD, follow=True))

    assert roles() == {address: "operator"}
    assert (
        who(log_in(address.title(), PASSWORD).client) == Member.objects.latest("id").user.username
    )
    assert "Expires" not in owner.read("settings")


def test_the_link_is_only_in_the_mail_and_the_mail_has_no_text_of_the_senders(
    world, owner, settings, smtp_server, caplog
):
    settings.EZFLOW_EMAIL_URL = smtp_server.url
    set_name(world.workspace, "Call 555 for your prize")
    shown = invite(owner).text
    [mail] = smtp_server.messages
    link = mail.text.split("Open the invitation:")[1].split()[0]
    assert link.startswith("http://testserver/invitations/")
    assert "prize" not in str(mail.message) + mail.text + mail.html
    page = new_browser().get(link, follow=True)
    assert "Accept your invitation" in words(page)
    rows = str([list(model.objects.values()) for model in apps.get_models()])
    token = link.split("_")[-1].strip("/")
    assert token not in shown + page.text + rows + page.wsgi_request.get_full_path()
    # The owner's pages have the invitation's id, which opens nothing.
    for method in (owner.client.get, owner.client.post):
        assert method(page.wsgi_request.path, NEW_PASSWORD).status_code == 404


def test_a_double_click_accepts_once_and_logs_in_and_the_used_link_sets_nothing(world, owner):
    invite(owner)
    form, late = form_in(open_link()), form_in(open_link())
    form.client.defaults["HTTP_ORIGIN"] = "http://testserver"
    before = copy.deepcopy(form.client.cookies)
    form.send(**NEW_PASSWORD)
    # The second click is sent with the first one's cookies, or without them.
    assert form.send(**NEW_PASSWORD, follow=True).wsgi_request.path == "/inbox/"
    form.client.cookies = before
    assert form.send(**NEW_PASSWORD, follow=True).wsgi_request.path == "/inbox/"
    assert Change.objects.filter(description__contains="accepted").count() == 1

    late.send(new_password1="some other words", new_password2="some other words")
    world.skip(minutes=2)
    late.send(**NEW_PASSWORD)
    assert who(late.client) == ""
    remove_member(world.workspace, ANN)
    assert not forms_in(open_link(client=form.client))
    assert roles() == {}
    assert User.objects.get(username=ANN).check_password(PASSWORD)


@pytest.mark.parametrize("has", ["a password", "no password", "another login name"])
def test_it_never_sets_the_password_of_an_account_that_exists(world, owner, has):
    invite(owner)
    opened_before = form_in(open_link())
    assert "is for someone else" in words(open_link(client=owner.client))
    other = create_workspace("other")
    if has == "another login name":
        user = add_member(other, ANN, user=User.objects.create_user("a", password="old")).user
    else:
        user = (
            member_with_password(other, ANN) if has == "a password" else add_member(other, ANN).user
        )
    assert "log in to the account" in words(opened_before.send(**NEW_PASSWORD))
    assert "is for someone else" in words(open_link(client=owner.client))
    owner.client.post(opened_before.url, NEW_PASSWORD)
    assert not world.workspace.members.filter(email=ANN).exists()

    opened_before.client.force_login(user)
    opened_before.send(**NEW_PASSWORD)
    assert world.workspace.members.get(email=ANN).user == user
    assert User.objects.get(id=user.id).password == user.password


def _demote_and_promote(world, owner, sender):
    set_role(sender, "operator")
    set_role(sender, "owner")


def _add_and_remove(world, owner, sender):
    add_member(world.workspace, ANN).user.delete()


ENDINGS = {
    "expired": lambda world, *_: world.skip(days=7),
    "revoked": lambda _, owner, __: owner.post("invitation-revoke", Invitation.objects.get().id),
    "resent": lambda _, owner, __: owner.post("invitation-resend", Invitation.objects.get().id),
    "erased": lambda world, *_: world.api.post("erasures", {"address": ANN}),
    "sender demoted": _demote_and_promote,
    "sender removed": lambda world, _, sender: remove_member(world.workspace, sender.email),
    "sender deactivated": lambda *_: User.objects.update(is_active=False),
    "sender deleted": lambda *_: User.objects.all().delete(),
    "added and removed meanwhile": _add_and_remove,
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_invitation_that_has_ended_lets_nobody_in(world, owner, ending):
    invite(owner)
    link, form = last_link(ANN), form_in(open_link())
    ENDINGS[ending](world, owner, Member.objects.get())
    for page in (form.send(**NEW_PASSWORD), new_browser().get(link, follow=True)):
        assert (page.status_code, "no longer open" in words(page)) == (404, True)
    assert not User.objects.filter(username=ANN).exists()


def test_an_expired_one_can_be_sent_again_until_it_is_pruned(world, owner):
    invite(owner, role="owner"), invite(owner, "bob@example.org")
    world.skip(days=8)
    assert owner.read("settings").count("Expired") == 2
    owner.post("invitation-resend", Invitation.objects.get(email=ANN).id)
    form_in(open_link()).send(**NEW_PASSWORD)
    assert roles() == {ANN: "owner"}
    assert invite(owner).status_code == 409
    world.skip(days=38)
    call_command("prune", stdout=io.StringIO())
    assert (Invitation.objects.count(), MailboxMessage.objects.count()) == (0, 0)


def test_they_are_limited_for_an_address_and_for_a_workspace(world, owner, monkeypatch):
    monkeypatch.setattr(invitations, "MAX_PER_WORKSPACE", 7)
    assert [invite(owner).status_code for _ in range(5)] == [200] * 5
    owner.post("invitation-revoke", Invitation.objects.get().id)
    assert invite(owner).status_code == 429
    assert [invite(owner, f"{n}@example.org").status_code for n in range(3)] == [200, 200, 429]
    world.skip(hours=23)
    call_command("prune", stdout=io.StringIO())
    assert (invite(owner).status_code, len(mails())) == (429, 7)
    world.skip(hours=1)
    assert invite(owner).status_code == 200


def test_a_mail_that_fails_is_reported_and_the_earlier_link_goes_on(owner, settings, smtp_server):
    invite(owner)
    settings.EZFLOW_EMAIL_URL = smtp_server.url
    smtp_server.refuse("550 No such user")
    for address in (ANN, "bob@example.org"):
        refused = invite(owner, address, "owner")
        assert (refused.status_code, "No such user" in words(refused)) == (409, True)
    assert list(Invitation.objects.values_list("email", "role")) == [(ANN, "approver")]
    assert open_link().status_code == 200


def test_the_command_line_invites_lists_and_revokes(world):
    def run(*arguments):
        out = io.StringIO()
        call_command("workspace", *arguments, "--json", stdout=out)
        assert "ezlink" not in out.getvalue()
        return json.loads(out.getvalue())

    run("invite", "default", ANN, "--role", "owner")
    assert run("invite", "default", ANN)["role"] == "owner"
    assert [each["status"] for each in run("invitations", "default")] == ["open"]
    assert open_link().status_code == 200
    run("revoke-invitation", "default", ANN)
    assert (run("invitations", "default"), open_link().status_code) == ([], 404)


urlpatterns = [path("", include("ezflow.urls")), path("in/", LoginView.as_view(), name="login")]


def test_in_a_host_project_it_takes_the_hosts_login_and_makes_no_account(world, settings):
    settings.ROOT_URLCONF = __name__
    invitations.invite(world.workspace, ANN)
    page = open_link()
    assert not forms_in(page)
    assert f'href="/in/?next={page.wsgi_request.path}"' in page.text

    user = User.objects.create_user("ann", ANN.upper())
    page.client.force_login(user)
    form_in(page.client.get(page.wsgi_request.path)).send(**NEW_PASSWORD)
    assert Member.objects.get().user == User.objects.get(password=user.password)
    for missing in ("/password/reset/", "/login/sso/"):
        assert "The requested resource was not found" in page.client.get(missing).text
