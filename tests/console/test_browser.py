import pytest
from playwright.sync_api import expect

from tests.console.conftest import signed_in, url
from tests.console.stories import BATCH, ORDER, REFUND
from tests.support.mail import links_for
from tests.support.world import World
from workflows.workspaces.members import add_member

MARKUP = "<img src=x onerror=alert(1)>"
# Any inline script or style, or a file from another host, is then an error in the console.
POLICY = {"content-security-policy": "default-src 'self'"}
# On a busy machine the page refreshes less often.
REFRESHED = {"timeout": 30_000}


@pytest.fixture
def world(transactional_db):
    return World(clock=None)


@pytest.fixture
def console(page, live_server, world):
    """The overview, with an operator logged in under a strict content security policy."""

    def under_policy(route):
        response = route.fetch(max_redirects=0)
        route.fulfill(response=response, headers=response.headers | POLICY)

    user = add_member(world.workspace, "sam@example.com", "operator").user
    user.set_password("correct horse")
    user.save()
    page.route(f"{live_server.url}/admin/**", under_policy)
    page.goto(f"{live_server.url}/admin/login/?next=/admin/")
    page.get_by_label("Email address").fill("sam@example.com")
    page.get_by_label("Password").fill("correct horse")
    page.keyboard.press("Enter")
    page.get_by_role("heading", name="Overview").wait_for()
    return page


def test_an_operator_finds_order_1042_sees_why_it_waits_and_fixes_it(world, console):
    add_member(world.workspace, "lee@example.com")
    for number in (1041, 1042, 1043):
        world.start(ORDER, REFUND, session=f"order-{number}")
    console.set_viewport_size({"width": 1280, "height": 500})
    console.get_by_role("searchbox").fill("1042")
    console.keyboard.press("Enter")
    expect(console.locator("tbody tr")).to_have_count(1)
    console.get_by_role("link", name="order-1042").click()
    why = console.locator("#diagnosis")
    expect(why).to_contain_text("Waiting for dana@example.com to approve")
    expect(console.locator(".node.is-waiting .name")).to_have_text("approval")

    console.get_by_role("link", name="Reassign").click()
    console.get_by_label("Ask").fill("lee@example.com")
    console.get_by_role("button", name="Reassign").click()
    expect(why).to_contain_text("Waiting for lee@example.com")
    step = console.locator("summary", has_text="large")
    step.click()
    assert console.evaluate("scrollY") > 0
    place = step.bounding_box()["y"]

    here, stale = console.url, console.get_by_role("alert")
    console.route(here, lambda route: route.fulfill(body="<h1>Back soon</h1>"))
    expect(stale).to_contain_text("Not updating", **REFRESHED)
    expect(console.locator(".pulse")).to_be_hidden()
    console.unroute(here)

    world.work()
    expect(console.get_by_text("Mail sent to lee@example.com")).to_be_visible(**REFRESHED)
    expect(stale).to_be_hidden()
    expect(console.locator(".pulse")).to_be_visible()
    assert step.bounding_box()["y"] == pytest.approx(place, abs=2)
    links_for("lee@example.com")[0].press(comment="Fine")
    world.work()
    expect(why).to_contain_text("Completed", **REFRESHED)
    expect(console.locator(".node.is-completed .name")).to_have_text(["large", "approval", "pay"])
    expect(step).to_be_focused()
    expect(console.get_by_text('"result": true')).to_be_visible()


@pytest.mark.parametrize("path", ["/inbox/", "/admin/"])
def test_a_browser_gets_its_own_zone_on_its_first_page(world, browser, live_server, path):
    login = signed_in(world.workspace, "operator").cookies["sessionid"]
    world.start(ORDER, REFUND | {"approvers": ["operator@default.example"]})
    with browser.new_context(timezone_id="America/Sao_Paulo") as context:
        context.add_cookies([{"name": login.key, "value": login.value, "url": live_server.url}])
        page = context.new_page()
        page.goto(live_server.url + path)
        expect(page.locator("main")).to_contain_text("America/Sao_Paulo", **REFRESHED)


def test_markup_stays_text_in_the_graph_and_a_loop_can_be_explored(world, console, live_server):
    source = BATCH.replace("label: bad", f"label: '{MARKUP}'") + f"name: '{MARKUP}'"
    source = source.replace("id: hold,", f"id: hold, description: '{MARKUP}',")
    run = world.start(source, {"items": [MARKUP, "hold", "hold"]}, session=MARKUP)
    console.goto(live_server.url + url(world.workspace, "job", run.id))
    expect(console.locator(".edge text").filter(has_text="<img src=x")).to_be_visible()
    expect(console.locator("[data-node=hold] title")).to_contain_text(MARKUP)
    expect(console.locator("[data-node=hold] .count")).to_have_text(["2 waiting", "1 skipped"])
    expect(console.locator("main img")).to_have_count(0)

    console.get_by_label("Loop item").fill("0")
    console.keyboard.press("Enter")
    console.locator("[data-node=refuse].is-failed").click()
    expect(console.locator("#timeline summary b")).to_have_text(["refuse"])

    console.get_by_label("Console").get_by_role("link", name="Jobs").click()
    console.get_by_label("Select the whole page").check()
    console.get_by_role("button", name="Cancel selected").click()
    console.get_by_role("button", name="Cancel 1 Job").click()
    expect(console.get_by_role("status")).to_have_text("Cancelled 1 Job.")
