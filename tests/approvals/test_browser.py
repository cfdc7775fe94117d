from tests.approvals.asking import approval, approve_link
from tests.approvals.test_approval import ANN, LARGE, REFUND
from tests.approvals.test_forms import FIELDS
from tests.support.world import World
from workflows.workspaces.members import add_member


def fits(frame):
    return frame.locator("html").evaluate("root => root.scrollWidth <= root.clientWidth")


def tab_to(page, target):
    target.wait_for()
    for _ in range(20):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError(f"The Tab key never reaches {target}.")


def press(page, role, name, key="Enter"):
    tab_to(page, page.get_by_role(role, name=name))
    page.keyboard.press(key)


def test_a_person_on_a_phone_goes_from_the_login_to_approved(
    page, live_server, settings, admin_user, console_errors
):
    settings.EZFLOW_BASE_URL = live_server.url
    world = World(clock=None)
    run = world.start(REFUND, LARGE | {"customer": "W" * 300})
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(f"{live_server.url}/mailbox/")
    page.get_by_label("Email address").fill("admin")
    page.get_by_label("Password").fill("password")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Approval requested").click()
    mail = page.frame_locator("iframe")
    approve = mail.get_by_role("link", name="Approve")
    approve.wait_for()
    assert fits(mail)
    approve.click()
    page.get_by_label("Comment").fill("Checked\nand fine")
    assert fits(page)
    assert run.status == "WAITING"
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.get_by_role("heading", name="You approved this request").wait_for()
    # The mail's sandbox blocks the scripts that Playwright itself puts into a frame.
    console_errors[:] = [error for error in console_errors if "is sandboxed" not in error]
    world.work()
    assert (run.status, run.output("wait")["comment"]) == ("COMPLETED", "Checked\nand fine")


def test_an_approver_fills_in_a_form_and_clears_the_inbox_by_keyboard_on_a_phone(
    page, live_server, settings, transactional_db, console_errors
):
    settings.EZFLOW_BASE_URL = live_server.url
    world = World(clock=None)
    user = add_member(world.workspace, ANN).user
    user.set_password("a password")
    user.save()
    wide = {"W" * 80: "W" * 300}
    form = world.start(approval([ANN], fields=FIELDS, details=wide, requireLogin=True))
    link = approve_link(ANN)
    plain = [world.start(approval([ANN], message=f"Order {n} " + "W" * 300)) for n in (1, 2)]
    requests = []
    page.on("request", lambda request: requests.append(request))
    page.set_viewport_size({"width": 320, "height": 640})

    page.goto(link.url)
    page.get_by_label("Email address").fill(ANN)
    page.get_by_label("Password").fill("a password")
    page.keyboard.press("Enter")
    page.get_by_role("heading", name="Approve or reject this request?").wait_for()
    assert fits(page)

    page.goto(link.url)
    tab_to(page, page.get_by_label("Amount"))
    page.keyboard.type("1,250\n")
    press(page, "button", "Approve")
    page.get_by_role("alert").wait_for()
    assert page.get_by_label("Amount").input_value() == "1,250"
    assert fits(page)
    console_errors[:] = [error for error in console_errors if "status of 400" not in error]
    tab_to(page, page.get_by_label("Amount"))
    page.keyboard.type("1250")
    press(page, "radio", "No", "ArrowUp")
    press(page, "button", "Approve")
    page.get_by_role("heading", name="You approved this request").wait_for()

    page.goto(live_server.url)
    press(page, "checkbox", "Order 1", "Space")
    page.keyboard.press("Enter")
    press(page, "checkbox", "Order 2", "Space")
    assert fits(page)
    press(page, "button", "Reject selected")
    press(page, "button", "Reject 2 requests")
    page.get_by_text("You rejected 2 requests.").wait_for()
    assert fits(page)

    world.work()
    filled = {"amount": 1250, "method": "card", "notify": True, "note": None}
    assert form.output("ask")["fields"] == filled
    assert [run.output("ask")["decision"] for run in plain] == ["reject", "reject"]
    elsewhere = [f"{r.url} {r.headers}" for r in requests if r.url != link.url]
    assert link.token not in "".join(elsewhere)
