"""What the people and programs around each Job do, and when."""

import random
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from chaos.clients import Clients
from chaos.outside import Channel

# Of every 100 Jobs. Those with no mail or call cost a fraction of the others.
MIX = {
    "approval": 7,
    "quorum": 2,
    "slack": 2,
    "mailed-callback": 2,
    "requested-callback": 4,
    "event": 18,
    "order": 4,
    "delay": 9,
    "timer": 8,
    "decision": 10,
    "message": 2,
    "race": 4,
    "loop": 4,
    "access": 4,
    "parent": 3,
    "triggered": 4,
    "counter": 5,
    "upgraded": 2,
    "group": 2,
    "python": 2,
    "python-payment": 2,
}
# An answer takes another path when its wait has more than a minute left.
_AMPLE_SECONDS = (50, 120)
_ALWAYS_TIMED = ("delay", "loop", "access", "triggered", "counter")
_WITH_COMMENTS = ("approval", "quorum", "parent", "group", "python-payment")
# So many Jobs in a row, of all kinds, are given the same voucher.
_JOBS_FOR_A_VOUCHER = 50
# EzFlow remembers a connection's throttling for minutes. With only one, a long run would crawl.
_JOBS_FOR_A_CONNECTION = 500


@dataclass(frozen=True)
class Actors:
    key: str
    answering: Clients
    slack: Channel
    partner_url: str
    shortest_wait: float


def connection_of(number):
    """Name the connection through which this Job calls the partner."""
    return f"partner{number // _JOBS_FOR_A_CONNECTION}"


def draw_flows(seed, jobs, mix=MIX):
    """Pick each Job's workflow in the proportions of `mix`, every kind once before any twice."""
    rounds = jobs // sum(mix.values()) + 1
    shares = [(turn / share, flow) for flow, share in mix.items() for turn in range(rounds * share)]
    flows = [flow for _, flow in sorted(shares)[:jobs]]
    random.Random(f"{seed} flows").shuffle(flows)
    return flows


class Story:
    """One Job's scenario. `told` is what its clients sent and heard: all that the checker gets."""

    def __init__(self, actors, seed, number, flow):
        self.name, self.flow, self._actors = f"case{number}", flow, actors
        self.told = {"name": self.name, "flow": flow, "starts": [], "answers": [], "cancels": []}
        self.told |= {"leavings": {}, "upgrades": []}
        self._voucher = f"voucher{number // _JOBS_FOR_A_VOUCHER}"
        self._connection = connection_of(number)
        self._random = random.Random(f"{seed} {number}")
        # It is answered at once, or just as its deadline comes, or too late, or never.
        self._pace = self._random.choices(["prompt", "close", "late", "silent"], [5, 3, 1, 1])[0]
        self._asked = set()

    def begin(self):
        if self.flow == "group":
            self._put_group([], "ann", "bob", "cy")
        is_timed = self._pace != "prompt" or self.flow in _ALWAYS_TIMED
        tight = self._actors.shortest_wait + self._random.uniform(0, 5)
        allowed = tight if is_timed else self._random.choice(_AMPLE_SECONDS)
        self._deadline = round(time.time() + allowed, 3)
        is_early = self.flow == "event" and self._random.random() < 0.3
        if is_early:
            self._event("early", "accept")()
        if self._random.random() < 0.1:
            self._actors.answering.at(time.time(), self._start)
        if (job_id := self._start()) and not is_early:
            self._after_start(job_id)
        if self._random.random() < 0.05:
            self._actors.answering.at(self._moment() + 1, self._start)

    def _start(self):
        """Return the Job's id. A trigger's is not known."""
        until = datetime.fromtimestamp(self._deadline, UTC).isoformat()
        input = {"case": self.name, "until": until, "connection": self._connection}
        if self.flow == "counter":
            input["voucher"] = self._voucher
        if self.flow.startswith("python"):
            input["partner"] = self._actors.partner_url
        start = {"tries": [], "job": None}
        self.told["starts"].append(start)
        if self.flow == "triggered":
            event = {"event": "ordered", "id": self.name, "payload": input}
            self._call(start["tries"], "POST", "events", data=event)
            return None
        reply = self._call(
            start["tries"],
            "POST",
            f"workflows/{self.flow}/jobs",
            data={"input": input, "session": self.name},
            headers={"Idempotency-Key": self.name},
        )
        if reply and reply.status == 201:
            start["job"] = reply.json()["id"]
        return start["job"]

    def _call(self, tries, method, path, **options):
        url, key = f"/api/v1/{path}", self._actors.key
        return self._actors.answering.insist(tries, method, url, key=key, **options)

    def _after_start(self, job_id):
        match self.flow:
            case "event" | "order" | "python":
                self._race(*self._repeated(self._event("a", "accept")))
            case "race":
                self._race(self._event("event", "decline"))
            case "loop":
                # Three rounds and two events: a repeat that got through would end the third.
                self._race(*[self._event(mark, "accept") for mark in "ab"] * 2)
            case "timer" | "decision":
                self._race(*(self._action(choice) for choice in self._choices()))
            case "access":
                self._race(partial(self._cancel, job_id))
            case "approval" if self._random.random() < 0.1:
                self._race(partial(self._cancel, job_id))
            case "parent" if self._random.random() < 0.4:
                self._at_once_or_racing(partial(self._cancel, job_id))
            case "upgraded":
                self._at_once_or_racing(partial(self._upgrade, job_id))
                self._race(self._event("a", "accept"))

    def got_links(self, person, links):
        if not self._is_first(person):
            return
        if len(links) == 1:
            marks = "ab" if self._random.random() < 0.5 else "a"
            self._race(*(self._link(links[0], person, mark, "accept") for mark in marks))
            return
        by_choice = dict(zip(["accept", "decline"], links, strict=True))
        votes = [self._link(by_choice[c], person, f"{person}-{c}", c) for c in self._choices()]
        if (self.flow, person) == ("group", "cy"):
            self._leave_group(votes)
        else:
            self._race(*votes)

    def _leave_group(self, votes):
        """Cy leaves, and votes either just after that or at the same moment."""
        tries = self.told["leavings"]["cy"] = []
        leave = partial(self._put_group, tries, "ann", "bob")
        if self._random.random() < 0.5:
            self._race(leave, *votes)
        else:
            self._actors.answering.at(time.time(), lambda: [step() for step in (leave, *votes)])

    def got_pixel(self, url):
        if self._is_first("pixel"):
            self._race(self._answer("event", "opened", "accept", "GET", url))

    def got_slack_question(self, message):
        """Its deadline is two minutes away, so it is always answered."""
        if self._is_first("slack"):
            moment = time.time() + self._random.random()
            for choice in self._choices():
                self._actors.answering.at(moment, self._click(message, choice))

    def _is_first(self, question):
        """A question may come twice. Its first copy must be as good as any."""
        is_first = question not in self._asked
        self._asked.add(question)
        return is_first

    def _choices(self):
        rivals = [["accept"], ["decline"], ["accept", "decline"], ["decline", "accept"]]
        return self._random.choices(rivals, [5, 1, 2, 2])[0]

    def _repeated(self, action):
        return [action] * self._random.choice([1, 1, 2])

    def _moment(self):
        if self._pace == "prompt":
            return time.time() + self._random.random()
        margin = (-0.15, 0.05) if self._pace == "close" else (0.05, 1)
        return self._deadline + self._random.uniform(*margin)

    def _race(self, *actions):
        if self._pace != "silent":
            moment = self._moment()
            for action in actions:
                self._actors.answering.at(moment, action)

    def _at_once_or_racing(self, action):
        moment = self._random.choice([time.time() + self._random.random() / 2, self._moment()])
        self._actors.answering.at(moment, action)

    def _answer(self, route, mark, choice, method, url, person=None, **options):
        """`mark` tells it from the Job's other answers, and `choice` is the branch it asks for."""
        answer = {"route": route, "mark": mark, "choice": choice, "person": person, "tries": []}
        self.told["answers"].append(answer)
        return partial(self._actors.answering.insist, answer["tries"], method, url, **options)

    def _link(self, url, person, mark, choice):
        data = {"comment": mark} if self.flow in _WITH_COMMENTS else {"mark": mark}
        return self._answer("link", mark, choice, "POST", url, person, data=data)

    def _event(self, mark, choice):
        return self._posted(mark, choice, event="signed", correlationId=self.name)

    def _action(self, choice):
        return self._posted(choice, choice, session=self.name, action=choice)

    def _posted(self, name, choice, **address):
        mark = f"{self.name}-{name}"
        options = {"key": self._actors.key, "data": {**address, "id": mark}}
        return self._answer("event", mark, choice, "POST", "/api/v1/events", **options)

    def _click(self, message, choice):
        slack, name = self._actors.slack, f"{choice}{self.name}"
        slack.add_user(name)
        user, button = f"U{name.upper()}", "approve" if choice == "accept" else "reject"
        body, headers = slack.signed_click(user, button, message)
        options = {"body": body, "headers": headers}
        return self._answer("slack", user, choice, "POST", slack.webhook_url, user, **options)

    def _cancel(self, job_id):
        cancel = {"tries": []}
        self.told["cancels"].append(cancel)
        self._call(cancel["tries"], "POST", f"jobs/{job_id}/cancel")

    def _put_group(self, tries, *people):
        members = [f"{person}.{self.name}@example.com" for person in people]
        self._call(tries, "PUT", f"groups/{self.name}", data={"members": members})

    def _upgrade(self, job_id):
        upgrade = {"tries": [], "moved": 0}
        self.told["upgrades"].append(upgrade)
        data = {"from": 2, "to": 1, "jobs": [job_id], "dryRun": False}
        reply = self._call(upgrade["tries"], "POST", "workflows/upgraded/upgrade", data=data)
        if reply and reply.status == 200:
            upgrade["moved"] = reply.json()["moved"]
