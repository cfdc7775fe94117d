"""The kinds of history entry that the engine writes. The API shows their values."""

from enum import StrEnum, auto


class JobHistory(StrEnum):
    JOB_STARTED = auto()
    JOB_COMPLETED = auto()
    JOB_FAILED = auto()
    JOB_CANCELLED = auto()
    JOB_RETRIED = auto()
    ITEM_RETRIED = auto()
    STEP_RESOLVED = auto()
    JOB_UPGRADED = auto()
    RETRY_REFUSED = auto()
    JOB_STALLED = auto()
    CLEAN_UP_OWED = auto()
    CLEAN_UP_STARTED = auto()
    CLEAN_UP_REFUSED = auto()
    CHILD_STARTED = auto()
    STEP_FAILED = auto()
    ATTEMPT_FAILED = auto()
    SEND_WINDOW_CLOSED = auto()
    REQUEST_FAILED = auto()
    ANSWER_OVER_BUDGET = auto()
    EVENT_OVER_BUDGET = auto()
