"""Beginning to listen, and the kind of wait that does."""

from collections.abc import Sequence
from uuid import UUID

from waits.events.interests import INTERESTS, interest_of
from waits.events.matching import match
from waits.events.verdicts import Sightings
from waits.kinds import WaitKind, register_wait_kind
from waits.models import CommWaitPool, Listener
from workflows.engine.ledger import Ledger
from workflows.engine.nudges import nudge

LISTENERS = "ezflow.listeners"


def listen(ledger: Ledger, listeners: Sequence[Listener], wait_id: UUID | None) -> None:
    """Each is owed a look after this commit, as an event is after its own, so the two meet."""
    for listener in listeners:
        listener.wait_id, listener.due_at = wait_id, ledger.now
        ledger.put(listener, "wait_id", "due_at", "missed")
    if listeners:
        nudge(LISTENERS)


class Listening(WaitKind):
    def opened(self, ledger: Ledger, wait: CommWaitPool) -> None:
        listen(ledger, interest_of(wait).listeners, wait.id)

    def take_stored_answers(self, ledger: Ledger, waits: Sequence[CommWaitPool]) -> None:
        match(ledger, Sightings(ledger), waits)


# One object for all three, so that rivals among them are judged together.
_listening = Listening()
for name in INTERESTS:
    register_wait_kind(name, _listening)
