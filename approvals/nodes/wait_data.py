"""The shapes of the data that approvals store with their waits. See `waits.nodes.wait_data`."""

from typing import Literal, NotRequired, TypeAlias, TypedDict

from waits.nodes.wait_data import LinkData, QuestionData
from workflows.definition.files import FileValue
from workflows.definition.values import Json

Notify: TypeAlias = Literal["each", "digest", "none"]


class VotingData(TypedDict):
    # The `VotingRules`.
    panel: dict[str, Json]
    # Timestamps.
    remindAt: list[str]
    escalateAt: str | None
    listsDecisions: bool
    # The `AnswerOption`s.
    options: NotRequired[list[dict[str, str]]]


class MailApprovalData(VotingData, LinkData):
    details: list[dict[str, str]]
    attachments: NotRequired[list[FileValue]]
    # The `FormField`s.
    fields: list[dict[str, Json]]
    notify: NotRequired[Notify]


class SlackApprovalData(VotingData, QuestionData):
    connection: str
    channel: str
    # The message in Slack's markup. `message` is its plain text, for pages.
    markup: str
    # The first of `VotingRules.everyone` as Slack knows them, while the rest are looked up.
    lookedUp: NotRequired[list[dict[str, Json]]]


class ClickData(TypedDict, total=False):
    """What look-ups and clicks add to `SlackApprovalData` while the wait is open."""

    # The `PendingClick`s, in the order in which they came.
    pendingClicks: list[dict[str, Json]]
    # The error, by user, where someone's last click was refused because the look-up failed.
    uncheckedClicks: dict[str, str]
    # The accounts that came from the cache, each with the address that named it, or "".
    cachedAccounts: dict[str, str]
