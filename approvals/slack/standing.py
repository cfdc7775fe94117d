"""Whether someone who answers a Slack approval may do so, by what Slack says of them now."""

from approvals.kinds import rules_of
from approvals.models import SlackQuestion
from approvals.nodes.wait_data import ClickData
from approvals.slack.client import SlackClient, client_for
from approvals.slack.payloads import Click
from approvals.slack.users import SlackUser, current_user
from waits.models import CommWaitPool, Recipient
from waits.recipients.people_wait import revocation_of
from waits.recipients.person import Person
from waits.stored_data import read_data, save_data
from workflows.db.statements import Param, Statement
from workflows.engine.effects import EffectError
from workflows.errors import ConflictError, ForbiddenError
from workflows.translation import gettext

NOT_CHECKED = gettext(
    "You could not be looked up in Slack. Try again, or tell whoever runs this service."
)
_INBOX_CHECK_SECONDS = 5
_WITH_ACCOUNT = Statement(
    Recipient.objects.filter(wait_id=Param("wait"), account=Param("account")).order_by("id")
)


def note_cached(wait: CommWaitPool, accounts: dict[str, str]) -> None:
    """Records accounts that the cache gave, each with the address that named it, or ""."""
    if accounts:
        data = read_data(wait, ClickData)
        save_data(wait, {**data, "cachedAccounts": _cached_accounts(wait) | accounts})


def _cached_accounts(wait: CommWaitPool) -> dict[str, str]:
    return read_data(wait, ClickData).get("cachedAccounts", {})


def is_in_our_team(question: SlackQuestion, click: Click) -> bool:
    """Says whether the click was made in the app's team, or elsewhere in its Enterprise Grid."""
    if question.grid and click.grid == question.grid:
        return True
    return click.team is not None and click.team == (
        question.team or click.posting_team or click.team
    )


def is_plainly_an_outsider(question: SlackQuestion, click: Click) -> bool:
    """Says whether the click alone shows an outsider. Within a Grid, only a look-up can tell."""
    if not is_in_our_team(question, click):
        return True
    return _is_from_another_team(question, click) and not (question.grid or click.grid)


def _is_from_another_team(question: SlackQuestion, click: Click) -> bool:
    return (click.home_team or click.team) != (question.team or click.team)


def needs_check(wait: CommWaitPool, question: SlackQuestion, click: Click) -> bool:
    """Says whether the user must be looked up before their click can count."""
    recipient = _WITH_ACCOUNT.first(wait=wait.id, account=click.user)
    # Someone who is not a recipient may become one while their click waits behind another.
    return (
        (not recipient and rules_of(wait).open_to_all)
        or click.user in _cached_accounts(wait)
        or _is_from_another_team(question, click)
        or (not (recipient and recipient.address) and _excludes_by_address(wait))
    )


def _excludes_by_address(wait: CommWaitPool) -> bool:
    """Says whether the wait excludes someone who can be recognised only by their address."""
    return any(person.address and not person.account for person in rules_of(wait).barred)


def look_up(slack: SlackClient, wait: CommWaitPool, account: str) -> SlackUser:
    return current_user(slack, account, _cached_accounts(wait).get(account, ""))


def why_refused(
    wait: CommWaitPool, question: SlackQuestion, click: Click, user: SlackUser
) -> str | None:
    """Returns the reason to refuse a click by this user, if there is one."""
    if _is_an_outsider(question, click, user):
        return "other_team"
    if reason := _why_not_entitled(wait, click.user, user):
        return reason
    recipient = _WITH_ACCOUNT.first(wait=wait.id, account=click.user)
    if recipient and recipient.address == user.address:
        return None
    if user.is_guest and not recipient and rules_of(wait).open_to_all:
        return "guest"
    return "revoked" if revocation_of(wait, Person(user.address, click.user)) else None


def _is_an_outsider(question: SlackQuestion, click: Click, user: SlackUser) -> bool:
    if click.home_team and not _is_from_another_team(question, click):
        return False
    team, grid = question.team or click.team, question.grid or click.grid
    is_ours = (user.team or click.home_team or click.team) == team or user.grid == grid
    return user.is_stranger or not is_ours


def _why_not_entitled(wait: CommWaitPool, account: str, user: SlackUser) -> str | None:
    if rules_of(wait).excludes(Person(user.address, account)):
        return "excluded"
    if not user.is_active or _cached_accounts(wait).get(account, "") not in ("", user.address):
        return "not_asked"
    return "not_checked" if not user.address and _excludes_by_address(wait) else None


def confirm_recipient(recipient: Recipient, connection: str) -> None:
    """Refuses an answer from outside Slack by someone whom only a stale look-up let in."""
    wait = recipient.wait
    if recipient.account not in _cached_accounts(wait):
        return
    try:
        slack = client_for(wait, connection, _INBOX_CHECK_SECONDS)
        user = current_user(slack, recipient.account, recipient.address)
    except EffectError:
        raise ConflictError("slack_error", NOT_CHECKED) from None
    # Here the address is what shows who they are, however they were named.
    if user.address != recipient.address or _why_not_entitled(wait, recipient.account, user):
        raise ForbiddenError("revoked", gettext("You may no longer decide this."))
