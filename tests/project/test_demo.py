import re
import signal

from tests.project.test_job_commands import GREET


def printed(demo):
    """What the latest run printed, by label."""
    return dict(re.findall(r"^  (\S.*?)  +(.+)$", demo.server.log, re.MULTILINE))


def test_a_newcomer_logs_in_with_what_the_demo_prints_and_approves(blank_embedded, page):
    embedded = blank_embedded
    first = printed(embedded.start("demo"))
    key = first["API key"]
    [job] = embedded.request("GET", "/api/v1/jobs?workflow=refund", key=key).json()["results"]

    page.goto(first["Mailbox"])
    page.get_by_label("Email address").fill(first["Login"])
    page.get_by_label("Password").fill(first["Password"])
    page.get_by_role("button", name="Log in").click()
    page.get_by_role("link", name="Refund approval").click()
    page.goto(
        page.frame_locator("iframe").get_by_role("link", name="Approve").get_attribute("href")
    )
    page.get_by_role("button", name="Approve").click()

    finished = embedded.wait_for_job(job["id"], "COMPLETED", key=key)
    assert {"paid": 700} in [step["output"] for step in finished["steps"]]

    purchase, triggers = re.findall(r"^   \S.*: (http\S+)", embedded.server.log, re.MULTILINE)
    page.goto(first["Mailbox"])
    page.get_by_role("link", name="Sign-off").click()
    page.goto(
        page.frame_locator("iframe").get_by_role("link", name="Approve").get_attribute("href")
    )
    page.get_by_role("link", name="quote.txt").wait_for()
    page.goto(purchase)
    assert "get-approval" in page.content()
    page.goto(triggers)
    page.get_by_text("Run now").wait_for()
    assert embedded.server.stop(signal.SIGINT) == 0

    embedded.cli("workspace", "revoke-key", "default", key)
    second = printed(embedded.start("demo"))

    assert second["Password"] == first["Password"]
    assert "new-key" in second["API key"]
    assert [listed["id"] for listed in embedded.cli_json("jobs", "--workflow", "refund")] == [
        job["id"]
    ]
    stored = b"".join(file.read_bytes() for file in (embedded.directory / ".ezflow").iterdir())
    assert key.encode() not in stored
    assert first["Password"].encode() not in stored


def test_the_demo_replaces_no_workflow_of_the_users(embedded):
    (embedded.directory / "mine.yaml").write_text(GREET.replace("greet", "refund"))
    embedded.cli("workspace", "create", "default")
    embedded.cli("apply", "mine.yaml")

    result = embedded.cli("demo", "--port", embedded.port, check=False)

    assert "would replace your workflow 'refund'" in result.stderr
    assert embedded.cli_json("run", "refund")["version"] == 1
