"""The shapes of the data that these nodes store with their waits, as `Pause.data`.

A wait may stay open for ten years, so a key is never renamed. When one is added, or changes its
meaning, `waits.stored_data` must go on reading the rows that were stored before.
"""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

from workflows.definition.values import Json

# The version of `SessionData`. Data with no `format` is of version 1.
SESSION_FORMAT = 2


class ListeningData(TypedDict):
    # For each loop around the node, outermost first: whether its items run side by side.
    parallel: Sequence[bool]


class EventData(ListeningData):
    # In seconds.
    lookback: float
    defaultLookback: bool
    countMachines: bool


class SessionData(ListeningData):
    format: NotRequired[int]
    # The labels that an event can choose, and the ids of the nearest messages upstream.
    actions: list[str]
    messages: list[str]
    # The addresses of the Job's requester, unless they may choose.
    requesters: NotRequired[list[str]]


class DecisionData(SessionData):
    # Its deadline is a timestamp or a timer's, and so does not count from its own start.
    hasFixedDeadline: NotRequired[bool]
    # The id of that timer's step.
    timerStep: NotRequired[str]


class TimerData(SessionData):
    # The labels to follow, and the action to report, when an event that chooses none wakes it.
    onward: list[str]
    action: str


class QuestionData(TypedDict):
    message: str
    # The fields of the `RetryPolicy` for delivering the question.
    retry: dict[str, Json]


class LinkData(QuestionData):
    requireLogin: NotRequired[bool]


class CallbackCall(TypedDict):
    request: Json
    # Stands for the link's token in `request`.
    placeholder: str
    retry: dict[str, Json]


class RequestDelivery(TypedDict):
    delivery: str
    attempts: int
    error: str | None


class StoredUntil(TypedDict):
    condition: str
    # What it reads apart from `payload`, as it was when the wait began.
    variables: dict[str, Json]


class IgnoredPosts(TypedDict):
    count: int
    # Of those, the ones on which `until` could not be evaluated.
    undecided: int
    # Its `at`, `reason` and `payload`.
    last: dict[str, Json]


class CallbackData(LinkData):
    recipients: list[str]
    # Both are there if the link is sent in an HTTP request.
    call: NotRequired[CallbackCall]
    request: NotRequired[RequestDelivery]
    # When that request was first accepted.
    acceptedAt: NotRequired[str]
    until: NotRequired[StoredUntil]
    ignored: NotRequired[IgnoredPosts]
