"""In a host project, claiming a member's address is not enough to sign in as that member."""

import re

import pytest
from django.contrib.auth.models import User
from django.core import signing
from django.core.management import CommandError
from django.test import Client

from ezflow.server.site_urls import urlpatterns  # noqa: F401 (this module is the host's ROOT_URLCONF)
from tests.approvals.asking import approval, wait_id
from workflows.pausing import pause_all
from workflows.workspaces.members import add_member, remove_member
from workflows.workspaces.models import Member

CFO = "cfo@example.com"


@pytest.fixture(autouse=True)
def host_project(settings):
    settings.ROOT_URLCONF = __name__


@pytest.fixture
def claimant(db):
    return User.objects.create_user("pat", CFO.upper())


@pytest.fixture
def smtp(smtp_server, settings):
    settings.EZFLOW_EMAIL_URL = smtp_server.url
    return smtp_server


def browser_of(user):
    client = Client()
    client.force_login(user)
    return client


def mailed_link(smtp):
    [mail] = smtp.messages
    assert mail.recipients == [CFO]
    return re.search(r"http\S+", mail.text)[0]


def test_no_link_is_mailed_while_everything_is_paused(world, claimant, smtp):
    add_member(world.workspace, CFO, "approver")
    pause_all()
    answer = browser_of(claimant).post("/membership/")
    assert (answer.status_code, smtp.messages) == (409, [])


def test_an_account_that_only_claims_the_address_cannot_decide(world, claimant, admin_client):
    added = admin_client.post(
        "/admin/ezflow/console/default/settings/members/add/",
        {"email": CFO, "role": "approver"},
        follow=True,
    )
    assert "is not tied to the member yet" in added.text
    assert add_member(world.workspace, CFO, "owner").user is None
    run = world.start(approval([CFO]))
    answer = browser_of(claimant).post(f"/inbox/{wait_id(run)}/", {"decision": "approve"})
    world.work()
    assert (answer.status_code, run.status) == (404, "WAITING")


def test_staff_a_named_account_and_a_new_account_are_tied(world, claimant):
    staff = User.objects.create_user("sam", "sam@example.com", is_staff=True)
    assert add_member(world.workspace, "sam@example.com").user == staff
    assert add_member(world.workspace, CFO, user=claimant).user == claimant
    assert add_member(world.workspace, "new@example.com").user.username == "new@example.com"


def test_the_command_ties_an_account_by_name_and_leaves_its_password_alone(world, claimant, ezflow):
    command = ("workspace", "add-member", "default", CFO)
    assert "--user LOGIN" in ezflow(*command)
    with pytest.raises(CommandError, match="No account has the username 'nobody'"):
        ezflow(*command, "--user", "nobody")
    for again in (["--user", "pat"], []):
        assert ezflow(*command, *again, "--json") == {"email": CFO, "role": "approver"}
    assert (Member.objects.get().user, User.objects.get().password) == (claimant, claimant.password)
    assert "password" in ezflow("workspace", "add-member", "default", "new@example.com", "--json")


def test_a_link_from_the_mailbox_ties_only_the_account_that_asked_for_it(world, claimant, smtp):
    add_member(world.workspace, CFO)
    browser, other = browser_of(claimant), browser_of(User.objects.create_user("other", CFO))
    assert "Mail me a link" in browser.get("/membership/").text
    for _ in range(2):
        assert "A link was mailed" in browser.post("/membership/", follow=True).text
    link = mailed_link(smtp)

    assert "/login/" in Client().post(link)["Location"]
    assert other.post(link).status_code == 404
    assert browser.get(link).status_code == 200
    assert Member.objects.get().user is None

    assert [browser.post(link)["Location"] for _ in range(2)] == ["/inbox/"] * 2
    assert Member.objects.get().user == claimant


@pytest.mark.parametrize("since", ["a day passed", "removed", "tied to another"])
def test_a_link_that_is_out_of_date_ties_nobody(world, claimant, smtp, since):
    add_member(world.workspace, CFO)
    browser = browser_of(claimant)
    browser.post("/membership/")
    if since == "a day passed":
        world.skip(hours=25)
    elif since == "removed":
        remove_member(world.workspace, CFO)
    else:
        add_member(world.workspace, CFO, user=User.objects.create_user("real"))
    assert browser.post(mailed_link(smtp)).status_code == 404
    assert not Member.objects.filter(user=claimant).exists()


def test_with_no_mail_server_the_page_says_whom_to_ask(world, claimant, settings):
    settings.EZFLOW_MAILBOX = False
    add_member(world.workspace, CFO)
    answer = browser_of(claimant).post("/membership/")
    assert (answer.status_code, "--user" in answer.text) == (409, True)


def test_a_link_that_was_mailed_before_an_upgrade_still_works(world, claimant):
    member = add_member(world.workspace, CFO)
    token = signing.TimestampSigner(salt=f"ezflow.membership.{claimant.pk}").sign(str(member.id))
    browser_of(claimant).post(f"/membership/{token}/")
    assert Member.objects.get(id=member.id).user == claimant
