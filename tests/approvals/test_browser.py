from tests.approvals.test_approval import LARGE, REFUND
from tests.support.world import World


def test_a_person_on_a_phone_goes_from_the_login_to_approved(
    page, live_server, settings, admin_user, console_errors
):
    def fits(frame):
        return frame.locator("html").evaluate("root => root.scrollWidth <= root.clientWidth")

    settings.EZFLOW_BASE_URL = live_server.url
    world = World(clock=None)
    run = world.start(REFUND, LARGE | {"customer": "W" * 300})
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(f"{live_server.url}/mailbox/")
    page.get_by_label("Username").fill("admin")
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
