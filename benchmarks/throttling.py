"""Sends a campaign through a mail server that throttles and is down midway, on the Procfile's
processes. Meanwhile approvals use the same server, and Slack and an HTTP partner throttle too.
"""

import argparse
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import psycopg

from benchmarks import load
from benchmarks.limited_servers import LimitedMailServer, LimitedPartner, LimitedSlack
from benchmarks.stack import new_stack
from tests.support.slack import CHANNEL

MAIL_RATE, SLACK_RATE, PARTNER_RATE = 50, 1, 5
MIN_SHARE_OF_RATE = 0.9
MAX_APPROVAL_SECONDS = 2
APPROVER = "approver@example.com"

_APPROVAL_EVERY_SECONDS = 3
# The run is given up when nothing has moved for this long.
_PATIENCE_SECONDS = 120
_NAME = "{{ input.name }}"
_NODES: dict[str, dict[str, Any]] = {
    "mail": {
        "type": "SEND_EMAIL",
        "connection": "mail",
        "to": _NAME + "@example.org",
        "subject": "Our news",
        "html": '<p>Read <a href="https://example.com/news">our news</a>.</p>',
    },
    "slack": {"type": "SEND_SLACK", "connection": "slack", "channel": CHANNEL, "message": _NAME},
    "partner": {"type": "HTTP", "connection": "partner", "url": "orders", "json": {"name": _NAME}},
    "approval": {
        "type": "WAIT_FOR_APPROVAL",
        "approvers": [APPROVER],
        "timeout": "P1D",
    },
}


@dataclass
class Run:
    stack: Any
    key: str
    mail: LimitedMailServer
    slack: LimitedSlack
    partner: LimitedPartner
    down_for: float = 0
    approval_seconds: list[float] = field(default_factory=list)

    def call(self, method: str, path: str, data: Any) -> None:
        answer = self.stack.request(method, f"/api/v1/{path}", key=self.key, data=data)
        if answer.status >= 300:
            raise SystemExit(f"{method} {path} was refused: {answer.text}")

    def start_jobs(self, counts: dict[str, int]) -> None:
        posts = [
            (f"/api/v1/workflows/{slug}/jobs", {"input": {"name": f"n{number}"}})
            for slug, count in counts.items()
            for number in range(count)
        ]
        load.send(load.encode(posts, self.key), [self.stack.port])

    def time_an_approval(self) -> None:
        seen, began = len(self.mail.accepted), time.monotonic()
        self.call("POST", "workflows/approval/jobs", {"priority": "high"})
        while time.monotonic() - began < _PATIENCE_SECONDS:
            if any(to == APPROVER for to, _ in self.mail.accepted[seen:]):
                break
            time.sleep(0.01)
        self.approval_seconds.append(time.monotonic() - began)

    def take_mail_server_down(self, seconds: float) -> None:
        self.mail.stop()
        began = time.monotonic()
        time.sleep(seconds)
        self.mail.start()
        self.down_for = time.monotonic() - began

    def statuses(self) -> Counter[str]:
        query = "SELECT status, count(*) FROM ezflow_workflows_job GROUP BY status"
        with psycopg.connect(self.stack.database_url) as database:
            return Counter(dict(database.execute(query).fetchall()))


@contextmanager
def installed(configure_rates: bool) -> Iterator[Run]:
    with ExitStack() as running:
        enter = running.enter_context
        mail, slack = enter(LimitedMailServer(MAIL_RATE)), enter(LimitedSlack(SLACK_RATE))
        partner = enter(LimitedPartner(PARTNER_RATE))
        stack = enter(new_stack(mail.url, EZFLOW_ALLOWED_NETWORKS="127.0.0.1/32"))
        stack.start().wait_ready()
        create = ("workspace", "create", "default", "--budget", 10**6, "--member", APPROVER)
        run = Run(stack, stack.cli_json(*create)["liveKey"], mail, slack, partner)
        smtp = {"host": "127.0.0.1", "port": mail.port, "security": "none", "from": "a@example.com"}
        for name, kind, settings, limit in (
            ("mail", "smtp", smtp, MAIL_RATE),
            ("slack", "slack", slack.settings, SLACK_RATE),
            ("partner", "http", {"baseUrl": partner.url}, PARTNER_RATE),
        ):
            rate = {"limit": limit, "per": "PT1S"} if configure_rates else None
            body = {"kind": kind, "settings": settings, "rate": rate}
            run.call("PUT", f"connections/{name}", body)
        for slug, node in _NODES.items():
            run.call("PUT", f"workflows/{slug}", {"slug": slug, "nodes": [{"id": slug, **node}]})
        yield run


def send_everything(run: Run, counts: dict[str, int], outage: float) -> None:
    """Starts the Jobs, and times approvals for as long as the campaign's mail is flowing."""
    starter = threading.Thread(target=run.start_jobs, args=[counts], daemon=True)
    starter.start()
    accepted, moved_at, seen = run.mail.accepted, time.monotonic(), 0
    next_approval = moved_at + _APPROVAL_EVERY_SECONDS
    while len(accepted) - len(run.approval_seconds) < counts["mail"]:
        time.sleep(0.05)
        if len(accepted) == seen:
            if time.monotonic() - moved_at > _PATIENCE_SECONDS:
                return
            continue
        if outage and not run.down_for and len(accepted) >= counts["mail"] / 2:
            run.take_mail_server_down(outage)
        elif time.monotonic() > next_approval:
            run.time_an_approval()
            next_approval = time.monotonic() + _APPROVAL_EVERY_SECONDS
        seen, moved_at = len(accepted), time.monotonic()
    give_up_at = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < give_up_at and run.statuses().keys() & {"QUEUED", "RUNNING"}:
        time.sleep(1)


def judge(run: Run, counts: dict[str, int]) -> Iterator[tuple[bool, str]]:
    """Yields each target: whether it was met, and what was measured."""

    def each_once(slug: str, arrived: Sequence[str], refused: int) -> tuple[bool, str]:
        distinct, wanted = len(set(arrived)), counts[slug]
        repeats = len(arrived) - distinct
        said = f"{distinct:,} of {wanted:,} arrived, {repeats} twice; {refused:,} tries throttled"
        return (distinct, repeats) == (wanted, 0), f"{slug}: {said}"

    mails = run.mail.accepted
    yield each_once("mail", [to for to, _ in mails if to != APPROVER], run.mail.bucket.refused)
    yield each_once("slack", [each.text for each in run.slack.messages], run.slack.bucket.refused)
    yield each_once("partner", run.partner.accepted, run.partner.bucket.refused)
    statuses = run.statuses()
    yield (
        statuses["COMPLETED"] == sum(counts.values()) and not statuses["FAILED"],
        (f"Jobs: {statuses['COMPLETED']:,} completed, {statuses['FAILED']:,} failed"),
    )
    rate = len(mails) / (mails[-1][1] - mails[0][1] - run.down_for) if len(mails) > 1 else 0
    yield (
        rate >= MIN_SHARE_OF_RATE * MAIL_RATE,
        (f"{rate:.1f} mails a second while the server was up: {rate / MAIL_RATE:.0%} of its limit"),
    )
    waits = sorted(run.approval_seconds) or [float("inf")]
    yield (
        waits[-1] <= MAX_APPROVAL_SECONDS,
        (
            f"{len(run.approval_seconds)} high-priority approvals were mailed in "
            f"{waits[len(waits) // 2]:.2f} s (median), {waits[-1]:.2f} s (worst)"
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mails", type=int, default=20_000)
    parser.add_argument("--outage", type=float, default=120, help="in seconds")
    parser.add_argument("--rate", action="store_true", help="give each connection its `rate`")
    options = parser.parse_args()
    # Slack and the partner get work for half of the campaign's length, all at once.
    seconds = max(options.mails // MAIL_RATE // 2, 1)
    counts = {
        "slack": SLACK_RATE * seconds,
        "partner": PARTNER_RATE * seconds,
        "mail": options.mails,
    }
    with installed(options.rate) as run:
        send_everything(run, counts, options.outage)
        results = list(judge(run, counts))
    for met, measured in results:
        print("ok    " if met else "MISSED", measured)
    sys.exit(0 if all(met for met, _ in results) else 1)


if __name__ == "__main__":
    main()
