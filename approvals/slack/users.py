"""Finding people in Slack, so that an address and a user id are known to be one person."""

from approvals.slack.client import SlackClient, SlackRefusedError
from waits.person import Person
from workflows.errors import InvalidError

_UNKNOWN = ("user_not_found", "users_not_found")


def find_person(slack: SlackClient, person: Person, *, to_ask: bool) -> Person:
    try:
        if person.address:
            user = slack.users_lookupByEmail(email=person.address)["user"]
        else:
            user = slack.users_info(user=person.account)["user"]
    except SlackRefusedError as error:
        if error.reason in _UNKNOWN:
            raise InvalidError("slack_user_not_found", f"Slack has no user {person}.") from None
        # An app that may not read users can still tell them apart by id.
        if error.reason == "missing_scope" and person.account:
            return person
        raise
    if to_ask and (user.get("deleted") or user.get("is_bot")):
        message = f"The Slack user {person} is deactivated or a bot, and can't answer."
        raise InvalidError("slack_user_not_found", message)
    address = person.address or user.get("profile", {}).get("email") or ""
    return Person(address.lower(), user["id"], user.get("name", ""))
