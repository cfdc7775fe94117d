from waits.models.events import Event, Listener, Sighting
from waits.models.links import Link, Recipient
from waits.models.mailbox import MailboxMessage
from waits.models.messages import Message
from waits.models.pool import CommWaitPool

__all__ = [
    "CommWaitPool",
    "Event",
    "Link",
    "Listener",
    "MailboxMessage",
    "Message",
    "Recipient",
    "Sighting",
]
