from waits.models.links import Link, Recipient
from waits.models.mailbox import MailboxMessage
from waits.models.pool import CommWaitPool

__all__ = ["CommWaitPool", "Link", "MailboxMessage", "Recipient"]
