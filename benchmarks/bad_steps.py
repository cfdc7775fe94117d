"""Whether Python steps that misbehave harm the payments and approvals beside them.

    python -m benchmarks.bad_steps [--seconds 40] [--busy 40]

It runs the Procfile's processes. For that many seconds one step holds the GIL and that many keep
a CPU busy. Each second, one step segfaults and one leaks 50 MB, while an approval, three HTTP
payments and a harmless step begin. All are in one workspace. It exits with 1 if a target is missed.
"""

import argparse
import statistics
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from typing import Any

import psutil
import psycopg

from benchmarks.stack import new_stack
from tests.support.http import HttpServer, reply
from tests.support.processes import wait_until
from tests.support.smtp import SmtpServer

APPROVER = "ops@example.com"
MAX_MAIL_SECONDS = 2
MAX_LEAKED_MB = 150
# A lease lasts 30 s, and is renewed every few.
LEAST_LEASE_LEFT = """SELECT extract(epoch FROM min(due_at) - now())
    FROM ezflow_workflows_effect WHERE claim IS NOT NULL"""


class TimedSmtpServer(SmtpServer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.arrivals: list[float] = []

    async def handle_DATA(self, *arguments: Any) -> Any:
        self.arrivals.append(time.monotonic())
        return await super().handle_DATA(*arguments)


def slow_payment(request: Any) -> Any:
    time.sleep(0.5)
    return reply(200, {})


def workflow_nodes(bank_url: str, seconds: int) -> dict[str, dict[str, Any]]:
    """Return the one node of each workflow, by slug."""
    lasting = {"type": "PYTHON", "args": {"seconds": seconds}}
    return {
        **{name: {"type": "PYTHON", "step": name} for name in ("segfault", "leak", "innocent")},
        "gil": lasting | {"step": "hold_the_gil"},
        "busy": lasting | {"step": "busy"},
        "overdue": lasting | {"step": "hold_the_gil", "timeout": "PT1S"},
        "pay": {"type": "HTTP", "method": "POST", "url": bank_url, "json": {"n": "{{ input.n }}"}},
        "ask": {
            "type": "WAIT_FOR_APPROVAL",
            "approvers": [APPROVER],
            "message": "Request <{{ input.n }}>",
            "timeout": "P1D",
        },
    }


def memory_mb(pid: int) -> float:
    """Measure a process and its descendants, counting shared pages once where the system can."""
    total = 0
    for process in (parent := psutil.Process(pid), *parent.children(recursive=True)):
        with suppress(psutil.Error):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.uss)
    return total / 1e6


class Run:
    def __init__(self, stack: Any, smtp: TimedSmtpServer, bank: Any) -> None:
        self.stack, self.smtp, self.bank = stack, smtp, bank
        created = ("workspace", "create", "default", "--budget", 10**6, "--member", APPROVER)
        self.key = stack.cli_json(*created)["liveKey"]
        self.jobs: dict[str, list[str]] = defaultdict(list)
        self.asked_at: list[float] = []
        self.least_lease_left = float("inf")

    def call(self, method: str, path: str, data: Any = None) -> Any:
        answer = self.stack.request(method, f"/api/v1/{path}", key=self.key, data=data)
        if answer.status >= 300:
            raise SystemExit(f"{method} {path} was answered {answer.status}: {answer.text}")
        return answer.json()

    def start(self, *slugs: str) -> None:
        for slug in slugs:
            data = {"input": {"n": len(self.jobs[slug])}}
            self.jobs[slug].append(self.call("POST", f"workflows/{slug}/jobs", data)["id"])

    def ended(self, slug: str) -> list[Any]:
        def job_if_ended(job_id: str) -> Any:
            job = self.call("GET", f"jobs/{job_id}")
            return job["status"] in ("COMPLETED", "FAILED") and job

        return [wait_until(lambda i=i: job_if_ended(i), slug, 120) for i in self.jobs[slug]]

    def load(self, seconds: int, busy: int) -> None:
        for slug, node in workflow_nodes(self.bank.url, seconds).items():
            self.call("PUT", f"workflows/{slug}", {"slug": slug, "nodes": [{"id": "n", **node}]})
        effects = self.stack.processes["effects"].pid
        print(f"Memory of `effects` before any step: {memory_mb(effects):.0f} MB")
        self.start("innocent")
        self.ended("innocent")
        print(f"After one step: {memory_mb(effects):.0f} MB")
        self.start("gil", "overdue", *["busy"] * busy)
        began = time.monotonic()
        with psycopg.connect(self.stack.database_url, autocommit=True) as database:
            for second in range(1, seconds + 1):
                self.start("pay", "pay", "pay", "innocent", "segfault", "leak")
                self.asked_at.append(time.monotonic())
                self.start("ask")
                [(left,)] = database.execute(LEAST_LEASE_LEFT)
                if left is not None:
                    self.least_lease_left = min(self.least_lease_left, float(left))
                time.sleep(max(0, began + second - time.monotonic()))
        print(f"At the end of the load: {memory_mb(effects):.0f} MB")

    def results(self) -> dict[str, bool]:
        """Describe each result, and say whether it met its target."""
        results = {}
        for slug in ("pay", "innocent", "gil", "busy", "leak"):
            statuses = [job["status"] for job in self.ended(slug)]
            done = statuses.count("COMPLETED")
            results[f"{slug}: {done} of {len(statuses)} completed"] = done == len(statuses)
        for slug in ("segfault", "overdue"):
            codes = [(job["error"] or {}).get("code") for job in self.ended(slug)]
            unknown = codes.count("outcome_unknown")
            results[f"{slug}: {unknown} of {len(codes)} outcome_unknown"] = unknown == len(codes)
        paid = Counter(request.json["n"] for request in self.bank.requests)
        once = sum(count == 1 for count in paid.values())
        results[f"{once} payments arrived exactly once"] = once == len(self.jobs["pay"])
        mails = self.smtp.wait_for(len(self.asked_at))
        asked = [int(mail.text.partition("Request <")[2].partition(">")[0]) for mail in mails]
        results[f"{len(mails)} mails for {len(self.asked_at)} approvals"] = sorted(asked) == list(
            range(len(self.asked_at))
        )
        delays = [at - self.asked_at[n] for n, at in zip(asked, self.smtp.arrivals, strict=True)]
        timing = f"median {statistics.median(delays):.2f} s, longest {max(delays):.2f} s"
        results[f"From an approval's start to its mail: {timing}"] = max(delays) <= MAX_MAIL_SECONDS
        left = self.least_lease_left
        results[f"The least time left on any lease: {left:.0f} s"] = left > 0
        leaked = max(job["steps"][0]["output"] or 0 for job in self.ended("leak"))
        results[f"The most that one process leaked: {leaked} MB"] = leaked <= MAX_LEAKED_MB
        named = self.stack.processes["effects"].log.count("Step segfault of Job")
        results[f"The log names the step of {named} crashes"] = named == len(self.jobs["segfault"])
        return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=int, default=40, help="2 or more; default: 40")
    parser.add_argument("--busy", type=int, default=40, help="default: 40")
    options = parser.parse_args()
    variables = {
        "EZFLOW_STEP_MODULES": "benchmarks.misbehaving_steps",
        "EZFLOW_ALLOWED_NETWORKS": "127.0.0.1/32",
    }
    with ExitStack() as held:
        smtp, bank = held.enter_context(TimedSmtpServer()), held.enter_context(HttpServer())
        bank.default = slow_payment
        stack = held.enter_context(new_stack(smtp.url, **variables))
        stack.start().wait_ready()
        run = Run(stack, smtp, bank)
        run.load(options.seconds, options.busy)
        results = run.results()
    for result, met in results.items():
        print(f"{'ok' if met else 'MISSED':7}{result}")
    raise SystemExit(not all(results.values()))


if __name__ == "__main__":
    main()
