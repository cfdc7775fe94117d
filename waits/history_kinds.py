"""The kinds of history entry that waits write. The API shows their values."""

from enum import StrEnum, auto


class WaitHistory(StrEnum):
    WAIT_STARTED = auto()
    WAIT_TIMED_OUT = auto()
    WAIT_UNDELIVERED = auto()
    WAIT_WITHDRAWN = auto()
    WAIT_EXTENDED = auto()
    WAIT_RESENT = auto()
    WAIT_REASSIGNED = auto()
    REASSIGNMENT_MAIL_SENT = auto()
    REASSIGNMENT_MAIL_FAILED = auto()
    MAIL_SENT = auto()
    MAIL_DEFERRED = auto()
    MAIL_FAILED = auto()
    REQUEST_SENT = auto()
    AUTO_REPLY_IGNORED = auto()
    CALLBACK_RECEIVED = auto()
    CALLBACK_IGNORED = auto()
    EVENT = auto()
