import re

from playwright.sync_api import expect

from tests.console.conftest import signed_in, url
from tests.support.accessibility import find_barriers
from tests.support.mail import links_for
from tests.support.world import Run, World
from workflows.models import Job, WorkflowVersion

STRICT_POLICY = "default-src 'self'"
MARKUP = "<img src=x onerror=alert(1)>"


def test_an_owner_writes_a_workflow_starts_it_and_approves_it(page, live_server, settings):
    def with_policy(route):
        answer = route.fetch(max_redirects=0)
        headers = answer.headers | {"content-security-policy": STRICT_POLICY}
        route.fulfill(response=answer, headers=headers)

    def append(text):
        page.locator(".CodeMirror").click()
        page.keyboard.press("ControlOrMeta+End")
        page.keyboard.insert_text(text)

    settings.EZFLOW_BASE_URL = live_server.url
    world = World(clock=None)
    session = signed_in(world.workspace, "owner").cookies["sessionid"].value
    page.context.add_cookies([{"name": "sessionid", "value": session, "url": live_server.url}])
    page.route(re.compile("/(new-workflow|my-approval)/$"), with_policy)
    page.goto(live_server.url + url(world.workspace, "workflows"))
    page.get_by_role("link", name="New workflow").click()
    expect(page.locator("ez-graph .node")).to_have_count(3)

    append(f'  - {{from: go, to: "{MARKUP}"}}')
    expect(page.locator(".at-line")).to_contain_text(MARKUP)
    expect(page.locator(".diagnostic")).to_contain_text("line 20")
    page.keyboard.press("ControlOrMeta+z")
    append(f'description: "{MARKUP}"')
    page.reload()
    expect(page.get_by_text("the text that you left unsaved")).to_be_visible()
    expect(page.locator(".diagnostic")).to_have_text("No faults.")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved version 1")).to_be_visible()
    assert WorkflowVersion.objects.get().source.endswith(f'description: "{MARKUP}"')
    page.wait_for_load_state()  # The text shows before the script that drops the draft has run.
    assert page.evaluate("Object.keys(localStorage).filter(key => key.includes('draft'))") == []

    # The draft remembers its version, so that it replaces no later one unasked.
    append("\n# mine")
    world.save(WorkflowVersion.objects.get().source.replace("P2D", "P3D"))
    page.reload()
    expect(page.locator("[name=base]")).to_have_value("1")
    page.get_by_role("button", name="Discard it").click()
    expect(page.locator(".CodeMirror")).to_contain_text("P3D")

    # The graph leads to a node's lines, and the palette adds a node after that one.
    page.locator("[data-node=go]").press("Enter")
    expect(page.locator(".chosen").first).to_contain_text("- ")
    expect(page.locator("#help")).to_contain_text("id")
    page.keyboard.press("Enter")
    page.keyboard.insert_text("description: Under the id")
    page.get_by_text("Add a node").press("Enter")
    assert find_barriers(page) == []
    page.get_by_role("button", name="STORAGE").press("Enter")
    expect(page.locator("#added")).to_have_text("Added count after go.")

    append("\ninputs: [{name: what, required: true}]\n")
    page.keyboard.type("outp")
    expect(page.get_by_role("option")).to_contain_text(["output"])
    page.keyboard.press("Enter")
    page.keyboard.type('"{{ steps.go.')
    expect(page.get_by_role("option")).to_have_text(["approvedBy"])
    page.keyboard.press("Enter")
    page.keyboard.type(' }}"')
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Test run")).to_be_focused()

    page.keyboard.press("Enter")
    page.get_by_label("what").fill("a new desk")
    assert find_barriers(page) == []
    page.keyboard.press("Enter")
    expect(page.locator("#test-run")).to_contain_text("Test run of unsaved text")
    editor_page, run = page.url, Run(Job.objects.get())
    world.work()
    expect(page.locator("[data-node=ask]")).to_contain_class("is-waiting")
    assert find_barriers(page) == []
    approve, _ = links_for("owner@default.example")
    page.goto(approve.url)
    expect(page.get_by_text("Approve a new desk?")).to_be_visible()
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("heading", name="You approved")).to_be_visible()
    world.work()
    page.goto(editor_page)
    expect(page.locator("[data-node=count]")).to_contain_class("is-completed")
    assert run.job.output == "owner@default.example"
    assert WorkflowVersion.objects.filter(workflow__slug="my-approval").count() == 2

    # Once the text is another, the graph is of the text again.
    append("\nstartForm: true")
    expect(page.get_by_text("The text has changed since this run began")).to_be_visible()
    expect(page.locator("[data-node=count]")).to_contain_class("is-plain")
    page.keyboard.press("Enter")
    page.keyboard.press("Control+Space")
    expect(page.get_by_role("listbox")).to_contain_text("triggers")
    assert find_barriers(page) == []
