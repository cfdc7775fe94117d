import pytest

from tests.approvals.test_approval import LARGE, OPS, REFUND
from tests.support.mail import links_for
from waits.models import MailboxMessage
from workflows.workspaces.members import add_member
from workflows.workspaces.models import Member


@pytest.fixture
def paths(world):
    world.start(REFUND, LARGE)
    message = f"/mailbox/{MailboxMessage.objects.get().id}/"
    return ["/mailbox/", message, f"{message}html/"]


def test_the_operator_finds_the_mail_and_its_links(paths, admin_client):
    listing, message, html = map(admin_client.get, paths)
    approve, _ = links_for(OPS)
    assert 'href="/mailbox/"' in admin_client.get("/admin/", follow=True).text
    assert f'href="{paths[1]}"' in listing.text
    assert "Approval requested: Refund approval" in listing.text
    assert listing["Refresh"] == "5"
    assert f'href="{approve.url}"' in html.text
    assert approve.url in message.text
    assert html["Content-Security-Policy"].startswith("sandbox ")
    assert "allow-scripts" not in html["Content-Security-Policy"]
    assert {page["Cache-Control"] for page in (listing, message, html)} == {"no-store"}
    assert b"Refund" not in bytes(MailboxMessage.objects.get().sealed_source)


def test_nobody_else_may_look_not_even_an_owner(world, paths, client):
    assert [client.get(path).url for path in paths] == [f"/login/?next={path}" for path in paths]
    add_member(world.workspace, OPS, "owner")
    client.force_login(Member.objects.get(email=OPS).user)
    assert {client.get(path).status_code for path in paths} == {403}


def test_with_a_mail_server_there_is_no_mailbox(paths, admin_client, settings):
    settings.EZFLOW_MAILBOX = False
    assert {admin_client.get(path).status_code for path in paths} == {404}
    assert "/mailbox/" not in admin_client.get("/admin/", follow=True).text


def test_a_mail_that_cannot_be_decrypted_hides_no_other(world, paths, admin_client):
    MailboxMessage.objects.update(sealed_source=b"garbage")
    world.start(REFUND, LARGE)
    assert "Approval requested" in admin_client.get(paths[0]).text
    assert "corrupt" in admin_client.get(paths[1]).text
