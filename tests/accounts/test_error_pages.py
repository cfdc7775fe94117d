"""A lapsed login and an old page lose nothing that was typed, and each error leads somewhere."""

import pytest
from django.contrib.sessions.models import Session

from tests.accounts.conftest import ANN, PASSWORD, log_in, member_with_password, new_browser
from tests.approvals.asking import approval, wait_id
from tests.console.conftest import url, words
from tests.support.forms import form_in, forms_in
from waits.models import FormSubmission
from workflows.workspaces.models import Domain

TYPED = "Checked <twice>.\r\nFine."


@pytest.fixture
def ann(world):
    member_with_password(world.workspace, ANN, "owner", PASSWORD)
    return log_in(ANN, PASSWORD).client


@pytest.fixture
def domain_form(world, ann):
    return form_in(ann.get(url(world.workspace, "domain-add")))


def test_an_answer_outlasts_a_lapsed_login_and_acts_once(world, ann):
    run = world.start(approval([ANN]))
    form = form_in(ann.get(f"/inbox/{wait_id(run)}/"))
    Session.objects.all().delete()
    login = form.send(decision="approve", comment=TYPED, follow=True)
    assert "What you typed is kept" in words(login)
    assert b"twice" not in bytes(FormSubmission.objects.get().encrypted_response)

    kept = form_in(login).send(username=ANN, password=PASSWORD, follow=True)
    assert "Checked <twice>. Fine." in words(kept)
    elsewhere = log_in(ANN, PASSWORD).client.get(kept.wsgi_request.path)
    assert (elsewhere.status_code, "twice" in elsewhere.text) == (404, False)
    for _ in range(2):
        assert form_in(kept).send(follow=True).status_code == 200
    world.work()
    assert run.step("ask").output["comment"].split() == TYPED.split()
    world.skip(minutes=15)
    assert "no longer kept" in words(ann.get(kept.wsgi_request.path))


def test_a_console_form_outlasts_a_lapsed_login(domain_form):
    Session.objects.all().delete()
    login = domain_form.send(name="example.org", follow=True)
    kept = form_in(login).send(username=ANN, password=PASSWORD, follow=True)
    assert not Domain.objects.filter(name="example.org").exists()
    form_in(kept).send()
    assert Domain.objects.filter(name="example.org").exists()


@pytest.mark.parametrize("origin", ["http://testserver", "https://other.example", "null", None])
def test_only_a_form_from_our_own_page_is_offered_again_after_a_csrf_failure(
    ann, domain_form, origin
):
    log_in(ANN, PASSWORD, ann)
    ann.defaults |= {"HTTP_ORIGIN": origin} if origin else {}
    refused = domain_form.send(name="example.org")
    assert (refused.status_code, "Your form was not sent" in words(refused)) == (403, True)
    for form in forms_in(refused):
        form.send()
    assert Domain.objects.filter(name="example.org").exists() == (origin == "http://testserver")


def test_a_password_is_not_written_back(world):
    client = new_browser()
    fields = {"username": ANN, "password": PASSWORD}
    refused = client.post("/login/", fields, headers={"Origin": "http://testserver"})
    assert (refused.status_code, PASSWORD in refused.text) == (403, False)
    assert '<a href="/login/">Open the form again' in refused.text


def test_every_error_page_is_ours_and_leads_somewhere(ann, monkeypatch):
    ann.raise_request_exception = False
    pages = [
        ann.get("/inbox/", {"a": ["1"] * 1001}),
        ann.get("/mailbox/"),
        ann.get("/admin/auth/user/"),
        ann.get("/nowhere/"),
        ann.get("/admin/nowhere/"),
        ann.get("/logout/"),
    ]
    monkeypatch.setattr("approvals.inbox.pages.may_administer", lambda user: 1 / 0)
    pages.append(ann.get("/inbox/"))
    assert [page.status_code for page in pages] == [400, 403, 403, 404, 404, 405, 500]
    for page in pages:
        assert '<a href="/">Go to the start page</a>' in page.text
        assert "default-src 'none'" in page["Content-Security-Policy"]
    for_program = ann.get("/nowhere/", headers={"Accept": "*/*"})
    assert for_program["Content-Type"].startswith("text/plain")
