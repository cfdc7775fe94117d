import pytest
from django.contrib.sessions.models import Session

from tests.accounts.conftest import ANN, PASSWORD, last_link, member_with_password
from tests.approvals.asking import approval
from tests.support.mail import mails
from workflows.workspaces.members import add_member
from workflows.workspaces.models import Identity

OWNER = "owner@example.com"


@pytest.fixture
def site(live_server, world, settings):
    settings.EZFLOW_BASE_URL = live_server.url
    return live_server.url


def log_in(page, address):
    page.get_by_label("Email address").fill(address)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()


def test_an_owner_invites_a_colleague_who_sets_a_password_and_approves(site, world, page):
    member_with_password(world.workspace, OWNER, "owner", PASSWORD)
    page.goto(site)
    log_in(page, OWNER)
    page.get_by_role("link", name="Settings").click()
    for typed, invited in [("Jo@straße.example", "jo@xn--strae-oqa.example"), (ANN, ANN)]:
        page.get_by_role("link", name="Invite", exact=True).click()
        page.get_by_label("Email").fill(typed)
        page.keyboard.press("Enter")
        page.get_by_text(f"Invited {invited}.").wait_for()

    page.context.clear_cookies()
    assert last_link(ANN) in mails(ANN)[0].html
    page.goto(last_link(ANN))
    page.get_by_label("New password").fill(PASSWORD)
    page.get_by_label("Type it again").fill(PASSWORD)
    page.get_by_role("button", name="Accept the invitation").dblclick()
    page.wait_for_url("**/inbox/")

    run = world.start(approval([ANN], message="Refund 700 EUR?", requireLogin=True))
    page.reload()
    page.locator(".requests h2 a").click()
    page.get_by_label("Comment").fill("Checked")
    # Her login lapses before she presses the button.
    Session.objects.all().delete()
    page.get_by_role("button", name="Approve").press("Enter")
    log_in(page, ANN.upper())
    with page.expect_navigation():
        page.get_by_role("button", name="Send it now").press("Enter")
    world.work()
    output = run.step("ask").output
    assert (output["decision"], output["comment"]) == ("approve", "Checked")


def test_single_sign_on_lets_in_a_member_and_nobody_else(
    site, world, page, provider, settings, console_errors
):
    settings.EZFLOW_PASSWORD_LOGIN = False
    add_member(world.workspace, ANN)

    def go_to_provider():
        page.goto(f"{site}/inbox/")
        page.get_by_role("link", name="Log in with single sign-on").click()
        return page.get_by_role("link", name="Allow")

    def assert_refused():
        page.get_by_role("heading", name="Single sign-on did not log you in").wait_for()
        page.goto(f"{site}/inbox/")
        assert "/login/" in page.url

    provider.logs_in(ANN, verified=False)
    go_to_provider().click()
    assert_refused()
    provider.logs_in(ANN)
    provider.id_claims = {"iss": "https://other.example"}
    go_to_provider().click()
    assert_refused()
    assert not Identity.objects.exists()

    provider.id_claims = {}
    go_to_provider().click()
    page.wait_for_url(f"{site}/inbox/")
    used = provider.callbacks[-1]
    page.get_by_role("button", name="Log out").click()
    page.wait_for_url("**/login/")

    page.goto(used)
    assert_refused()
    go_to_provider().wait_for()
    page.goto(f"{used.partition('&')[0]}&{provider.callbacks[-1].partition('&')[2]}")
    assert_refused()
    assert all("status of 40" in error for error in console_errors)
    console_errors.clear()
