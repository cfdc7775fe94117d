"""A run's evidence, sorted by Job: what clients heard, the final state, what the partner saw."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from math import inf

ACCEPTED, REFUSED, UNKNOWN = "accepted", "refused", "unknown"
# How many seconds apart two processes' readings of the database's clock may be.
CLOCK_SLACK = 0.25


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else inf


def place(row):
    """Return the node and loop index of a step, a wait or a history entry."""
    return row["nodeId"], tuple(row["index"])


@dataclass(frozen=True)
class Request:
    """Something that a client sent, perhaps several times over."""

    tries: list[dict]
    # Slack wants a 200 for every click, so its refusals come as private messages.
    told_privately: bool = False
    route: str = ""
    mark: str = ""
    choice: str = ""
    person: str | None = None

    @property
    def acknowledgements(self):
        return [one for one in self.tries if one["status"] in (200, 201, 202)]

    @property
    def verdict(self):
        if self.told_privately or all(one["status"] in (404, 409) for one in self.tries):
            return REFUSED
        return ACCEPTED if self.acknowledgements else UNKNOWN

    @property
    def sent(self):
        return min(one["sent"] for one in self.tries)

    @property
    def told(self):
        return min(one["told"] for one in self.acknowledgements or self.tries)


class Case:
    def __init__(self, told, jobs, calls, told_privately):
        self.name, self.flow, self.calls = told["name"], told["flow"], calls
        self.jobs = [job for job in jobs if not job["parentJobId"]]
        self.children = [job for job in jobs if job["parentJobId"]]
        self.started = {start["job"] for start in told["starts"]} - {None}
        self.starts = [Request(start["tries"]) for start in told["starts"]]
        self.cancels = [Request(**cancel) for cancel in told["cancels"] if cancel["tries"]]
        self.answers = {
            answer["mark"]: Request(**answer, told_privately=answer["mark"] in told_privately)
            for answer in told["answers"]
            if answer["tries"]
        }
        self.leavings = {who: Request(tries) for who, tries in told["leavings"].items() if tries}
        self.upgrades = told["upgrades"]
        self.quorum = 2 if self.flow in ("quorum", "group") else 1
        # The one that waits for the answers.
        self.job = next(iter(self.children if self.flow == "parent" else self.jobs), None)

    @property
    def requests(self):
        changes = [*self.leavings.values(), *(Request(each["tries"]) for each in self.upgrades)]
        return [*self.starts, *self.answers.values(), *self.cancels, *changes]

    @cached_property
    def steps(self):
        return {place(step): step for step in self.job["steps"]}

    @property
    def payments(self):
        return [call for call in self.calls if call["path"] == "/pay" and call["receipt"]]

    @property
    def deadline(self):
        return min((seconds(wait["expiresAt"]) for wait in self.job["waits"]), default=inf)

    def history(self, *kinds, at=None):
        entries = (entry for entry in self.job["history"] if entry["kind"] in kinds)
        return [entry for entry in entries if at is None or place(entry) == place(at)]

    def counted(self, wait=None):
        """The marks of the answers that EzFlow says it took, oldest first."""
        entries = self.history("vote_cast", "callback_received", "event", at=wait)
        return [self._mark(entry) for entry in entries if _counts(entry)]

    def _mark(self, entry):
        detail = entry["detail"]
        if entry["kind"] == "vote_cast":
            return detail["comment"] or entry["actor"]
        if entry["kind"] == "event":
            return "opened" if self.flow == "message" else detail["eventId"]
        return (self.steps[place(entry)]["output"] or {}).get("payload", {}).get("mark")


def _counts(entry):
    return entry["kind"] != "event" or entry["detail"]["counted"]


def cases_of(evidence):
    jobs, calls = defaultdict(list), defaultdict(list)
    for job in evidence["jobs"]:
        jobs[job["input"].get("case")].append(job)
    for call in evidence["calls"]:
        calls[call["case"]].append(call)
    told_privately = set(evidence["toldPrivately"])
    return [
        Case(told, jobs[told["name"]], calls[told["name"]], told_privately)
        for told in evidence["cases"]
    ]
