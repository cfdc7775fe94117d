"""Socket Mode on real processes, which are killed while clicks arrive."""

import pytest

from tests.end_to_end.calls import set_up, start
from tests.support.processes import wait_until
from tests.support.slack_sockets import SocketSlack

VOTERS = 24
DEPLOY = f"""
slug: deploy
nodes:
  - {{id: ask, type: SLACK_APPROVAL, connection: slack, channel: "#approvals", message: Go?,
     quorum: {VOTERS}, timeoutMinutes: 60}}
"""


@pytest.mark.slow
def test_no_acknowledged_click_is_lost_through_refreshes_and_kills(stack):
    stack.env |= {"EZFLOW_ALLOWED_NETWORKS": "127.0.0.1/32", "WEB_CONCURRENCY": "1"}
    stack.start("web", "worker", "beat", "effects", "effects.2")
    with SocketSlack() as slack:
        key = set_up(stack, DEPLOY)
        saved = {"kind": "slack", "settings": slack.settings}
        stack.request("PUT", "/api/v1/connections/slack", key=key, data=saved)
        job = start(stack, key, "deploy")
        for number in range(VOTERS):
            slack.add_user(f"v{number}")
        voters = (f"UV{number}" for number in range(VOTERS))

        def history(kind):
            path = f"/api/v1/jobs/{job}/history?limit=200"
            entries = stack.request("GET", path, key=key).json()["results"]
            return sorted(entry["actor"] for entry in entries if entry["kind"] == kind)

        def click(times):
            return [slack.send_click(next(voters), "approve") for _ in range(times)]

        def users(envelopes):
            return sorted(each.payload["user"]["id"] for each in envelopes)

        wait_until(lambda: history("slack_posted"), "the post")
        slack.wait_for_sockets(2)
        slack.disconnect("refresh_requested")
        slack.wait_for_acknowledgement(*click(6))
        slack.wait_for_sockets(2, greetings=4)

        # One dies amid its clicks, and the other gets them again.
        sent = click(6)
        stack.kill("effects")
        slack.wait_for_acknowledgement(*sent)

        # The other dies the moment that it has acknowledged one.
        slack.on_acknowledged = lambda _: stack.kill("effects.2")
        click(6)
        slack.wait_for_sockets(0)
        slack.on_acknowledged = lambda _: None
        acknowledged = users(each for each in slack.envelopes if each.acknowledged)
        assert len(acknowledged) > 12
        assert set(acknowledged) <= set(history("vote_cast"))
        wait_until(
            lambda: stack.request("GET", "/readyz").json()["slackSockets"]["down"], "the report"
        )

        click(6)
        stack.start("effects", "effects.2")
        slack.wait_for_acknowledgement(*slack.envelopes)
        stack.wait_for_job(job, "COMPLETED", key=key)
        assert (history("vote_cast"), history("vote_refused")) == (users(slack.envelopes), [])

        slack.wait_for_sockets(2)
        assert stack.processes["effects"].stop() == 0
        slack.wait_for_sockets(1)
        assert not any("xapp-" in log or "ticket=" in log for log in stack.logs().values())
