"""The seeded schedule of faults, and doing them."""

import random
import signal
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from threading import Event
from typing import NamedTuple

PROCESSES = ("web", "worker", "worker.2", "effects", "effects.2", "beat", "beat.2")

# Target, harm, and its share of the faults.
_MENU = [
    *((name, "kill -9", 4) for name in PROCESSES),
    *((name, "freeze", 5) for name in PROCESSES),
    *((name, harm, 2) for name in ("worker.2", "effects.2") for harm in ("cut", "cut and reset")),
    ("redis", "kill -9", 4),
    ("redis", "freeze", 4),
    ("redis", "empty", 6),
    ("postgres", "restart", 2),
    ("postgres", "crash", 3),
    ("postgres", "disk full", 3),
    *(("smtp", harm, 2) for harm in ("down", 451, "drop")),
    *(("partner", harm, 2) for harm in ("down", 429, 503, "stall", "throttle")),
    ("partner", "drop", 4),
    ("steps", "crash", 3),
    ("steps", "hang", 1),
]
# An effect's lease is 30 s.
LONG_FREEZE = 36
# Each pair takes turns, so that one of the two processes can take over.
_LONG = [
    [("effects", "freeze mid-call"), ("effects.2", "cut mid-call")],
    [("worker.2", "cut and reset"), ("worker", "freeze")],
]
_SECONDS_BETWEEN_LONG = 240
# The longest that a fault lasts. With web or the database away no client is served, and Jobs that
# all time out would prove little.
_LONGEST = {"web": 1, "postgres": 1, "disk full": 3, "throttle": 10, "steps": 10}
# What a target is left to recover in, if the schedule has the room.
_REST = 2


class Fault(NamedTuple):
    at: float
    target: str
    harm: str | int
    seconds: float


def draw_faults(seed, faults, seconds, without=()):
    """Schedule faults over `seconds`, with every kind once before any comes twice."""
    draw = random.Random(f"{seed} faults")
    schedule = list(_long_faults(draw, seconds))[: faults // 2]
    by_target = defaultdict(list)
    for fault in schedule:
        by_target[fault.target].append(fault)
    turns = [
        (turn / share, draw.random(), target, harm)
        for target, harm, share in _MENU
        for turn in range(faults)
        if harm not in without
    ]
    for _, _, target, harm in sorted(turns)[: faults - len(schedule)]:
        length = draw.uniform(0.1, _LONGEST.get(harm) or _LONGEST.get(target, 4))
        choices = [Fault(draw.uniform(0, seconds), target, harm, length) for _ in range(30)]
        schedule.append(min(choices, key=lambda fault: _overlap(fault, by_target[target])))
        by_target[target].append(schedule[-1])
    return sorted(schedule, key=lambda fault: fault.at)


def _long_faults(draw, seconds):
    if seconds < 3 * LONG_FREEZE:
        return
    slots = 2 * max(1, round(seconds / _SECONDS_BETWEEN_LONG))
    length = seconds / slots
    for slot in range(slots):
        for pair in _LONG:
            at = slot * length + draw.uniform(0, length - LONG_FREEZE - 10)
            yield Fault(at, *pair[slot % 2], LONG_FREEZE)


def _overlap(fault, others):
    return sum(
        max(0, min(fault.at + fault.seconds, at + seconds) + _REST - max(fault.at, at))
        for at, _, _, seconds in others
    )


class Storm:
    """Faults on different targets overlap, and those on one take turns. All end with the block.

    `clock` follows the starts, so that on a slow machine the last Jobs meet faults too.
    """

    def __init__(self, stack, smtp, partner, schedule, clock):
        self._stack, self._schedule, self._clock = stack, schedule, clock
        self._outside = {"smtp": smtp, "partner": partner}
        self._stopping = Event()
        self.done = []
        # Processes that were found dead, though nobody had killed them.
        self.exits = Counter()

    def __enter__(self):
        targets = {fault.target for fault in self._schedule}
        self._threads = ThreadPoolExecutor(len(targets) or 1)
        self._lanes = [self._threads.submit(self._harass, target) for target in targets]
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        self._threads.shutdown()

    @property
    def over(self):
        is_over = all(lane.done() for lane in self._lanes)
        self.check()
        return is_over

    def check(self):
        """Raise the error of a fault that could not be done."""
        for lane in self._lanes:
            if lane.done():
                lane.result()

    def revive(self, name):
        """Start it again, as a supervisor would."""
        if not self._stack.processes[name].running:
            self.exits[name] += 1
            self._stack.start(name, wait=False)

    def _harass(self, target):
        for fault in (fault for fault in self._schedule if fault.target == target):
            if not self._wait_for(fault):
                return
            with self._harmed(target, fault.harm):
                self._stopping.wait(fault.seconds)
            self.done.append(fault)

    def _wait_for(self, fault):
        while not self._stopping.wait(0.1):
            if fault.target in PROCESSES:
                self.revive(fault.target)
            if self._clock() >= fault.at:
                return True
        return False

    def _harmed(self, target, harm):
        if target in self._outside:
            return _misbehaving(self._outside[target], harm)
        if target == "steps":
            return self._steps_told_to(harm)
        if harm == "disk full":
            return self._stack.disk.full()
        if target == "postgres":
            return self._database_down(harm)
        if target == "redis":
            return harmed_redis(self._stack.redis, harm)
        if harm == "kill -9":
            return self._killed(target)
        if harm.endswith(" mid-call"):
            return self._mid_call(target, harm.removesuffix(" mid-call"))
        if harm.startswith("cut"):
            return self._stack.relays[target].cut(reset=harm == "cut and reset")
        return _frozen(self._stack.processes[target])

    @contextmanager
    def _steps_told_to(self, harm):
        self._outside["partner"].step_fault = harm
        yield
        self._outside["partner"].step_fault = None

    @contextmanager
    def _database_down(self, harm):
        # A pooler goes down with it. If it stayed, it would refuse all for 15 s after one failed
        # login (`server_login_retry`), and Jobs that all time out would prove little.
        pooler = self._stack.pooler
        # SIGQUIT ends PostgreSQL with no checkpoint, so that it has to recover from its log.
        number = signal.SIGQUIT if harm == "crash" else None
        with _stopped(pooler) if pooler else nullcontext(), _stopped(self._stack.postgres, number):
            yield

    @contextmanager
    def _killed(self, name):
        self._stack.kill(name)
        yield
        self._stack.start(name, wait=False)

    @contextmanager
    def _mid_call(self, name, harm):
        """It can record the partner's answers only after its leases have gone to its twin."""
        self._stack.processes[name].wait_for_output(self._stack.READY_LINES["effects"])
        with ExitStack() as harmed:
            with _misbehaving(self._outside["partner"], "stall"):
                self._stopping.wait(3)
                harmed.enter_context(self._harmed(name, harm))
            yield


@contextmanager
def harmed_redis(redis, harm):
    if harm == "empty":
        redis.flush()
        yield
    else:
        with _frozen(redis.process) if harm == "freeze" else _stopped(redis):
            yield


@contextmanager
def _frozen(process):
    process.send_signal(signal.SIGSTOP)
    yield
    process.send_signal(signal.SIGCONT)


@contextmanager
def _stopped(server, number=None):
    server.process.stop(number or server.stop_signal)
    yield
    server.start()


@contextmanager
def _misbehaving(server, harm):
    if harm == "down":
        server.stop()
        yield
        server.start()
    elif harm == "stall":
        server.answering.clear()
        yield
        server.answering.set()
    else:
        server.failure_kind = harm
        yield
        server.failure_kind = None
