"""Back, reload and a double click, in Chromium."""

import threading

import pytest
from django.apps import apps
from django.db import connection
from django.test.testcases import QuietWSGIRequestHandler
from playwright.sync_api import expect

from ezflow.console.urls import SECTIONS
from tests.accounts.conftest import last_link
from tests.approvals.asking import approval, approve_link, wait_id
from tests.approvals.test_approval import ANN, flow
from tests.console.conftest import url
from tests.console.stories import ORDER, REFUND
from tests.console.test_roles import Furnished
from tests.email.conftest import urls
from tests.engine.test_item_retry import call
from tests.engine.test_item_retry import flow as tolerant_loop
from tests.engine.test_resolve import PAYING
from tests.events.flows import flow as event_flow
from tests.forms.test_stale_pages import AMOUNT, ASK, DECISION, EDGES, LATER
from tests.support.mail import links_in, mails
from tests.support.world import World
from waits.models import MailboxMessage
from workflows.engine.effects import FailureKind
from workflows.workspaces.connections import save_connection
from workflows.workspaces.members import add_member

# Each console form, in an order in which all can act, and what to fill in.
CONSOLE = {
    "wait-extend": {},
    "wait-resend": {},
    "wait-reassign": {"to": "lee@example.com"},
    "wait-event": {},
    "job-event": {"action": "go", "anyway": "on"},
    "wait-expire": {},
    "job-cancel": {},
    "job-retry": {},
    "step-resolve": {"output": '{"id": 7}'},
    "step-retry": {},
    "workflow-upgrade": {},
    "jobs-retry": {},
    "jobs-cancel": {},
    "bulk-action-stop": {},
    "workflow-new": {},
    "workflow-edit": {"source": ORDER + "# Changed"},
    "workflow-test": {},
    "workflow-drain": {},
    "workflow-pause": {},
    "workflow-resume": {},
    "workflow-disable": {},
    "workflow-enable": {},
    "workflow-run": {},
    "stored-value-delete": {},
    "delivery-resend": {},
    "deliveries-resend": {},
    "subscription-new": {"name": "new", "events": "job.failed", "email": "lee@example.com"},
    "subscription": {"email": "lee@example.com"},
    "subscription-delete": {},
    "member-add": {"email": "new@example.com"},
    "invitation-new": {"email": "guest@example.com"},
    "invitation-resend": {},
    "invitation-revoke": {},
    "member-role": {},
    "member-remove": {},
    "group-new": {"name": "sales", "members": "lee@example.com"},
    "group": {"members": "lee@example.com"},
    "group-delete": {},
    "delegation-new": {
        "person": "max@example.com",
        "delegate": "lee@example.com",
        "ends": "2099-01-01T00:00",
    },
    "delegation-end": {},
    "key-new": {},
    "key-revoke": {},
    "domain-add": {"name": "example.org"},
    "domain-verify": {},
    "domain-remove": {},
    "connection-new": {"name": "new", "settings.baseUrl": "https://new.example"},
    "connection": {"settings.baseUrl": "https://other.example"},
    "connection-delete": {},
    "look-change": {"name": "Acme"},
    "budget-change": {"budget": "5000"},
}


def stored():
    """Every row, apart from bookkeeping. Plain SQL reads them far faster than the ORM."""
    rows = {}
    with connection.cursor() as cursor:
        for meta in (model._meta for model in apps.get_models()):
            if meta.model_name not in ("session", "formsubmission", "loginattempt"):
                cursor.execute(f'SELECT * FROM "{meta.db_table}" ORDER BY "{meta.pk.column}"')
                rows[meta.db_table] = cursor.fetchall()
    return rows


class SlowServer:
    """Middleware that holds a POST's response until a second POST, so both clicks are sent."""

    posts = None

    def __init__(self, get_response):
        self.get_response = get_response

    def __call__(self, request):
        response = self.get_response(request)
        if request.method == "POST" and (posts := self.posts) is not None:
            posts.append(response.status_code)
            if len(posts) == 1:
                SlowServer.after_first = stored()
                self.first_done.set()
                SlowServer.overlapped = self.second_done.wait(10)
            else:
                self.second_done.set()
        return response


@pytest.fixture
def world(transactional_db, live_server, settings, admin_user, monkeypatch):
    # Otherwise each response waits 40 ms for the browser to acknowledge its headers.
    monkeypatch.setattr(QuietWSGIRequestHandler, "disable_nagle_algorithm", True)
    settings.EZFLOW_BASE_URL = live_server.url
    settings.MIDDLEWARE = [f"{__name__}.SlowServer", *settings.MIDDLEWARE]
    # The server, which other tests share, has loaded its middleware already.
    handler = live_server.thread.httpd.get_app().application
    handler.load_middleware()
    yield World(clock=None)
    settings.MIDDLEWARE = settings.MIDDLEWARE[1:]
    handler.load_middleware()


def log_in(page, live_server, client):
    cookie = {"name": "sessionid", "value": client.cookies["sessionid"].value}
    page.context.add_cookies([cookie | {"url": live_server.url}])


def double_click_reload_and_go_back(page, fields=()):
    """Give the text of the page that a double click leads to. Only its first click may act."""
    address = page.url
    # No locators: the first one on each page costs as much as loading the page.
    middle = page.evaluate(
        """fields => {
            const form = document.querySelector("main form[method=post]");
            for (const [name, value] of fields) {
                const boxes = [...form.querySelectorAll(`[type=checkbox][name="${name}"]`)];
                if (boxes.length) boxes.find(box => box.value === value).checked = true;
                else form.elements[name].value = value;
            }
            const button = form.querySelector("button");
            button.getAnimations().forEach(animation => animation.finish());
            button.scrollIntoView({block: "center"});
            const box = button.getBoundingClientRect();
            return [box.x + box.width / 2, box.y + box.height / 2];
        }""",
        [list(field) for field in dict(fields).items()],
    )
    SlowServer.first_done, SlowServer.second_done = threading.Event(), threading.Event()
    SlowServer.posts = posts = []
    with page.expect_event("load"):
        page.mouse.click(*middle)
        assert SlowServer.first_done.wait(10), address
        page.mouse.click(*middle)
    shown = page.evaluate("document.querySelector('main').innerText")
    page.reload()
    page.go_back()
    SlowServer.posts = None
    assert SlowServer.overlapped, address
    assert set(posts) in ({200}, {302}), address
    assert stored() == SlowServer.after_first, address
    return shown


def repair_pages(world, partner):
    """Their forms act only on a call in doubt, a failed item and a Job of an older version."""
    partner.script.update({"pay": [FailureKind.CUT_OFF], "pay x": [FailureKind.PERMANENT]})
    in_doubt = world.start(f"slug: paying{PAYING}")
    looping = world.start(tolerant_loop(call("pay")) | {"slug": "looping"})
    world.save(tolerant_loop(call("pay", "mended")) | {"slug": "looping"})
    return {
        name: url(world.workspace, name, *arguments)
        for name, arguments in {
            "step-resolve": (in_doubt.id, in_doubt.step("pay").id),
            "step-retry": (looping.id, looping.step("pay", 0).id),
            "workflow-upgrade": ("looping",),
        }.items()
    }


@pytest.mark.slow
def test_every_form_acts_once_without_javascript(
    world, browser, live_server, admin_client, dns_server, settings, partner
):
    # Pages load far faster with no styles or icons.
    settings.CONTENT_SECURITY_POLICY = {"DIRECTIVES": {"default-src": ["'none'"]}}
    acme = Furnished(world)
    add_member(world.workspace, "lee@example.com")
    with_forms = {
        page.name for pages in SECTIONS.values() for page in pages if "POST" in page.methods
    }
    # Only the editor's script posts to these.
    scripted = {"workflow-check", "workflow-new-check"}
    scripted |= {"editor-complete", "editor-snippet", "editor-test"}
    assert set(CONSOLE) == with_forms - scripted
    addresses = dict(acme.addresses("default"))
    addresses["job-retry"] = url(
        world.workspace, "job-retry", world.start(acme.jobs[1].job.workflow).id
    )
    addresses |= repair_pages(world, partner)
    addresses["bulk-action-stop"] = addresses["bulk-action"]
    addresses["domain-verify"] = addresses["domains"]
    with browser.new_context(
        java_script_enabled=False, base_url=live_server.url, viewport={"width": 400, "height": 300}
    ) as context:
        page = context.new_page()
        log_in(page, live_server, admin_client)

        def use(address, *how):
            page.goto(address)
            return double_click_reload_and_go_back(page, *how)

        for name, fields in CONSOLE.items():
            use(f"{addresses[name]}?all=on", fields)

        member = add_member(world.workspace, ANN)
        type(member).objects.filter(id=member.id).update(user=admin_client.session["_auth_user_id"])
        one, many, _ = (world.start(approval([ANN], fields=AMOUNT)) for _ in range(3))
        for address in (approve_link(ANN).url, f"/inbox/{wait_id(one)}/"):
            receipt = use(address, {"amount": "4711"})
            assert "You approved" in receipt
            assert "4711" in receipt
        assert "You rejected 1" in use(f"/inbox/confirm/?decision=reject&wait={wait_id(many)}")
        callback = {"id": "c", "type": "WAIT_FOR_CALLBACK", "recipients": ANN, "timeout": "P1D"}
        world.start(flow([callback]))
        assert "Confirmed" in use(approve_link(ANN).url)

        save_connection(world.workspace, "live", "mail", "mailbox", {})
        world.start(event_flow([ASK, DECISION, LATER], f"mail>answer {EDGES}"))
        mail, kept = mails()[-1], MailboxMessage.objects.latest("id")
        assert "Answer sent" in use(links_in(mail)[0].url)
        assert "Your reply was sent" in use(f"/mailbox/{kept.id}/", {"text": "Thanks"})
        assert "You are unsubscribed" in use(urls(mail, "u")[0])

        new = dict.fromkeys(("new_password1", "new_password2"), "correct horse")
        assert "Check your mail" in use("/password/reset/", {"email": "lee@example.com"})
        world.work()
        assert "password is changed" in use(last_link("lee@example.com"), new)
        assert "password is changed" in use("/password/", {"old_password": "password"} | new)


def test_back_moves_no_tick_and_loses_no_edit(world, page, live_server, client):
    client.force_login(add_member(world.workspace, ANN, "owner").user)
    log_in(page, live_server, client)
    world.start(approval([ANN], message="Pay 50", timeout="PT1H"))
    large = world.start(approval([ANN], message="Pay 90,000", fields=AMOUNT))
    page.goto(f"{live_server.url}/inbox/")
    page.get_by_role("checkbox", name="Pay 50").check()
    page.get_by_role("button", name="Approve selected").click()
    page.get_by_role("button", name="Approve 1 request").click()
    page.get_by_text("You approved 1 request.").wait_for()
    page.go_back()
    expect(page.get_by_text("You had already approved it.")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("checkbox", name="Pay 90,000")).not_to_be_checked()

    page.goto(f"{live_server.url}/inbox/{wait_id(large)}/")
    page.get_by_label("Amount").fill("40")
    page.get_by_label("Comment").fill("Only 40")
    page.get_by_role("link", name="Inbox").click()
    page.go_back()
    expect(page.get_by_label("Comment")).to_have_value("Only 40")
    expect(page.get_by_label("Amount")).to_have_value("40")

    world.start(ORDER, REFUND, session="ticked")
    page.goto(live_server.url + url(world.workspace, "jobs"))
    page.get_by_label("Select ticked").check()
    page.get_by_role("button", name="Cancel selected").click()
    expect(page.locator(".facts")).to_contain_text("ticked")
    world.start(ORDER, REFUND, session="newer")
    page.go_back()
    expect(page.get_by_label("Select newer")).not_to_be_checked()


def test_the_editor_opens_the_version_that_was_asked_for(world, page, live_server, admin_client):
    def append(text):
        editor.click()
        page.keyboard.press("ControlOrMeta+End")
        page.keyboard.insert_text(text)

    log_in(page, live_server, admin_client)
    for duration in ("P1D", "P2D"):
        workflow = world.save(f"nodes: [{{id: d, type: DELAY, duration: {duration}}}]\n")
    latest = live_server.url + url(world.workspace, "workflow-edit", "flow")
    editor, heading = page.locator(".CodeMirror"), page.locator("#editor h2")
    page.goto(latest)
    append("# old draft")
    page.goto(f"{latest}?from=1")
    expect(editor).to_contain_text("P1D")
    append("# mine")
    page.reload()
    expect(heading).to_contain_text("Version 1")
    expect(editor).not_to_contain_text("#")
    page.get_by_role("button", name="Restore them").click()
    expect(heading).to_have_text("Your unsaved text")
    page.get_by_role("button", name="Save").click()
    page.get_by_text("Saved version 3").wait_for()
    assert workflow.versions.get(number=3).source.endswith("P1D}]\n# mine")
    expect(editor).to_contain_text("# old draft")
    expect(heading).to_have_text("Your unsaved text")
