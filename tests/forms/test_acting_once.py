"""Every form acts once, and a repeat is shown the first result."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest
from django.db import connection
from django.test import Client
from django.urls import URLResolver, get_resolver

from ezflow.operations.erasure import Erasure
from ezflow.operations.retention import prune_for_a_while
from tests.approvals.asking import approval, approve_link, reject_link, wait_id
from tests.approvals.test_approval import ANN
from tests.console.conftest import words
from tests.console.stories import BROKEN, ORDER, REFUND
from tests.console.test_roles import Furnished
from tests.support.forms import form_in, forms_in
from tests.support.inbox import SignedIn
from tests.support.mail import Link
from waits.models import CommWaitPool
from waits.models.forms import FormSubmission
from waits.web.acts_once import TOKEN_FIELD
from workflows.api.base import ApiView

KEY = re.compile(r"<code[^>]*>([^<]{30,})</code>")
# Routes that no form of ours can act through. Any other must be wrapped in `acts_once`.
WITHOUT_FORMS = {
    *("ezflow-healthz", "ezflow-readyz", "ezflow-metrics", "ezflow-pixel", "ezflow-click"),
    *("ezflow-mailbox", "ezflow-mailbox-html", "ezflow-password-changed", "ezflow-attachment"),
    *("ezflow-invitation-link", "ezflow-password-mailed", "ezflow-sso", "ezflow-sso-callback"),
    # Its form goes to another route, with the token that it had.
    "ezflow-kept-form",
    # It is accepted once anyway. A repeat must log in, which a stored response can't do.
    "ezflow-invitation",
}


def routes(resolver, prefix=""):
    for entry in resolver.url_patterns:
        path = prefix + str(entry.pattern).lstrip("^")
        if isinstance(entry, URLResolver):
            yield from routes(entry, path)
        else:
            yield path, entry


@pytest.fixture
def extension(world, owner):
    """The Extend form, and a function that gives the number of days that it has added."""
    wait = CommWaitPool.objects.get(job_id=world.start(ORDER, REFUND).id)

    def days_added():
        return (CommWaitPool.objects.get(id=wait.id).expires_at - wait.expires_at).days

    return form_in(owner.get("wait-extend", wait.id)), days_added


def test_no_route_with_a_form_is_left_out():
    pages = {
        route.name or path: getattr(route.callback, "acts_once", False)
        for path, route in routes(get_resolver())
        if not path.startswith(("api/", "hooks/"))
        and not issubclass(getattr(route.callback, "view_class", object), ApiView)
        and (not path.startswith("admin/") or path.startswith("admin/ezflow/"))
    }
    djangos_own = {"home", "login", "logout", "favicon.ico"}
    assert {name for name, wrapped in pages.items() if not wrapped} == WITHOUT_FORMS | djangos_own


def test_every_form_in_the_console_has_a_token(world, admin_client):
    addresses = [address for _, address in Furnished(world).addresses("default")]
    pages = [admin_client.get(address, {"all": "on"}) for address in addresses]
    shown = [page for page in pages if page.status_code == 200 and not page.streaming]
    forms = [form for page in shown for form in forms_in(page)]
    assert len({(form.url, *form.fields[TOKEN_FIELD]) for form in forms}) == len(forms) > 20


def test_a_repeat_shows_the_first_message_even_if_the_first_response_was_lost(extension):
    form, days_added = extension
    form.send()
    del form.client.cookies["messages"]
    shown = words(form.send(follow=True))
    assert (days_added(), shown.count("The deadline is now")) == (1, 1)
    assert "it did not act again" in shown


def test_a_repeat_shows_the_message_once_if_the_first_response_came(extension):
    form, _ = extension
    form.send()
    assert words(form.send(follow=True)).count("The deadline is now") == 1


def test_other_values_in_a_form_that_has_acted_are_refused(extension):
    form, days_added = extension
    form.send()
    other = form.send(when="P5D")
    assert (other.status_code, days_added()) == (409, 1)
    assert "This press changed nothing" in words(other)


def test_a_refused_form_can_be_corrected_and_then_neither_version_acts_again(extension):
    form, days_added = extension
    refused = form.send(when="soon")
    assert refused.status_code == 400
    assert form_in(refused).send(when="P2D").status_code == 302
    assert (form.send().status_code, days_added()) == (409, 2)


def test_the_inbox_takes_a_form_with_fields_as_its_page_sends_it(world):
    ann = SignedIn(world.workspace, ANN)
    run = world.start(approval([ANN], fields=[{"name": "amount", "type": "number"}]))
    form = form_in(ann.open(f"/inbox/{wait_id(run)}/"))
    assert form.send(decision="approve", amount="40").status_code == 200
    world.work()
    assert run.output("ask")["fields"] == {"amount": 40}


def test_the_admins_own_forms_act_once(admin_client):
    form = form_in(admin_client.get("/admin/auth/user/add/"))
    account = {"username": "kim", "password1": "correct horse", "password2": "correct horse"}
    assert [form.send(**account).status_code for _ in range(2)] == [302, 302]


def test_a_form_whose_view_crashed_does_not_act_again(extension, monkeypatch):
    form, days_added = extension
    form.client.raise_request_exception = False
    with monkeypatch.context() as patch:
        patch.setattr("ezflow.console.confirming.redirect", None)
        assert form.send().status_code == 500
    assert (form.send().status_code, days_added()) == (409, 1)


def test_a_repeated_retry_does_not_retry_the_next_failure(world, owner):
    run = world.start(BROKEN)
    form, other_tab = (form_in(owner.get("job-retry", run.id)) for _ in range(2))
    world.skip(seconds=5)
    form.send()
    world.work()
    assert (form.send().status_code, other_tab.send().status_code) == (302, 409)
    assert run.status == "FAILED"


def test_a_new_key_is_shown_again_for_a_while_and_only_the_form_can_decrypt_it(world, owner):
    before, form = world.workspace.keys.count(), form_in(owner.get("key-new"))
    [key] = KEY.findall(form.send().text)
    assert KEY.findall(form.send().text) == [key]
    [stored] = FormSubmission.objects.values()
    held = bytes(stored.pop("encrypted_response")) + repr(stored).encode()
    assert key.encode() not in held
    assert form.fields[TOKEN_FIELD][0].encode() not in held
    world.skip(minutes=15)
    late = form.send()
    assert (late.status_code, key in late.text) == (409, False)
    assert world.workspace.keys.count() == before + 1


def test_results_are_pruned_and_erased_and_their_forms_stay_used(world, owner):
    kept = FormSubmission.objects.exclude(encrypted_response=None)
    form = form_in(owner.get("key-new"))
    form.send()
    Erasure(world.workspace, "live", ANN, dry_run=False).run("")
    assert (kept.count(), form.send().status_code) == (0, 409)
    form_in(owner.get("key-new")).send()
    for days, counts in [(0, (1, 2)), (1, (0, 2)), (30, (0, 0))]:
        world.skip(days=days, work=False)
        prune_for_a_while(0, Counter())
        assert (kept.count(), FormSubmission.objects.count()) == counts


def test_a_link_shows_its_receipt_again_and_any_other_press_gets_the_one_404(world):
    run = world.start(approval([ANN]))
    approve, reject = form_in(approve_link(ANN).open()), form_in(reject_link(ANN).open())
    receipt = approve.send(comment="Fine")
    again = approve.send(comment="Fine")
    assert (again.content, dict(again.items())) == (receipt.content, dict(receipt.items()))
    assert not again.cookies
    late = [approve.send(comment="Other"), reject.send(), approve_link(ANN).post()]
    world.skip(minutes=15)
    late += [approve.send(comment="Fine"), Link("/r/invented").open()]
    assert len({(page.status_code, page.content, tuple(page.items())) for page in late}) == 1
    assert late[0].status_code == 404
    assert "this press recorded nothing" in words(late[0])
    assert "stands" not in words(late[0])
    assert (len(run.history("vote_cast")), FormSubmission.objects.count()) == (1, 1)


def test_a_link_whose_first_post_was_cut_off_still_works(world, monkeypatch):
    world.start(approval([ANN]))
    form = form_in(approve_link(ANN).open())
    with monkeypatch.context() as patch:
        patch.setattr("waits.links.view.spend", lambda *_, **__: exit())
        with pytest.raises(SystemExit):
            form.send()
    monkeypatch.setattr("waits.web.acts_once.MAX_WAIT", timedelta(0))
    assert "You approved" in form.send().text


def test_reject_after_approve_in_the_inbox_is_not_shown_as_recorded(world):
    ann, run = SignedIn(world.workspace, ANN), world.start(approval([ANN]))
    form, other_tab = (form_in(ann.open(f"/inbox/{wait_id(run)}/")) for _ in range(2))
    assert all("You approved" in form.send(decision="approve").text for _ in range(2))
    assert "This press changed nothing" in words(form.send(decision="reject"))
    assert "recorded nothing. You had already approved" in words(other_tab.send(decision="reject"))


def test_logging_in_twice_leads_on_and_no_other_name_does(admin_user):
    form = form_in(Client(enforce_csrf_checks=True).get("/login/?next=/inbox/"))
    for _ in range(2):
        assert form.send(username="admin", password="password")["Location"] == "/inbox/"
    assert form.send(username="admin", next="//elsewhere.example")["Location"] == "/"
    assert form.send(username="other", password="password").status_code == 403


def test_a_refused_change_of_password_can_be_corrected(admin_client):
    new = dict.fromkeys(("new_password1", "new_password2"), "correct horse")
    refused = form_in(admin_client.get("/password/")).send(old_password="wrong", **new)
    changed = form_in(refused).send(old_password="password", follow=True, **new)
    assert "Your password is changed" in words(changed)


@pytest.mark.postgres
def test_simultaneous_posts_act_once_and_all_get_the_result(
    world, owner, extension, transactional_db
):
    def together(form, start=Barrier(6)):  # noqa: B008
        client = Client()
        client.cookies["sessionid"] = owner.client.cookies["sessionid"].value
        start.wait(timeout=30)
        try:
            response = form.send(client=client)
            return response.status_code, response.content
        finally:
            connection.close()

    extend, days_added = extension
    run, keys = world.start(approval([ANN])), world.workspace.keys.count()
    forms = [extend, form_in(owner.get("key-new")), form_in(approve_link(ANN).open())]
    with ThreadPoolExecutor(6) as pool:
        for form, status in zip(forms, (302, 200, 200), strict=True):
            [answer] = set(pool.map(together, [form] * 6))
            assert answer[0] == status
    assert (days_added(), world.workspace.keys.count()) == (1, keys + 1)
    assert len(run.history("vote_cast")) == 1
