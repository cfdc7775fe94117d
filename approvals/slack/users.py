"""Finding people in Slack, so that an address and a user id are known to be one person."""

from dataclasses import replace
from typing import NamedTuple

from approvals.slack.client import SlackClient, SlackRefusedError
from approvals.slack.user_cache import cached, forget
from waits.recipients.person import Person
from workflows.definition.addresses import normalize_address
from workflows.definition.values import Json
from workflows.engine.effects import EffectError, FailureKind
from workflows.errors import InvalidError

_UNKNOWN = ("user_not_found", "users_not_found")
# A guest in several channels, a guest in one, and someone from another organisation.
_GUEST_FLAGS = ("is_restricted", "is_ultra_restricted", "is_stranger")
# Slack allows about 20 pages of users a minute, so a search reads no more than these.
_MAX_PAGES, _PAGE_SIZE = 10, 500


class SlackUser(NamedTuple):
    """What Slack says of an account. Whatever it doesn't say is empty."""

    address: str = ""
    is_guest: bool = False
    account: str = ""
    name: str = ""
    is_active: bool = True
    is_stranger: bool = False
    team: str = ""
    # Their Enterprise Grid organisation.
    grid: str = ""


class Found(NamedTuple):
    person: Person
    # It rests on an earlier look-up, and may no longer be true.
    is_cached: bool = False


class Directory:
    """Finds people through one connection. With `use_cache`, it reuses recent answers."""

    def __init__(self, slack: SlackClient, *, use_cache: bool) -> None:
        self._slack, self._use_cache = slack, use_cache

    def home(self) -> dict[str, str]:
        """Returns the ids of the app's `team` and `grid`, or "" where Slack names none."""
        key = (self._slack.identity, "home")
        home: dict[str, str] = cached(key, self._fetch_home, lambda home: bool(home["team"]))[0]
        return home

    def find_approver(self, person: Person, *, may_be_absent: bool = False) -> Found:
        """Adds what Slack knows of someone. With `may_be_absent`, an unknown one is no error."""
        user, is_cached = self._look_up(person, may_be_absent=may_be_absent)
        if user and user.is_active:
            return Found(_as_person(person, user), is_cached)
        if may_be_absent:
            return Found(person)
        if user:
            message = f"The Slack user {person} is deactivated or a bot, and can't answer."
            raise InvalidError("slack_user_not_found", message)
        raise _not_found(person)

    def find_excluded(self, person: Person, *, may_be_absent: bool = False) -> Found:
        """Adds what Slack knows of someone who may not decide, even if they are deactivated."""
        if not person.address:
            # Nothing checks their address later, so it must be today's.
            user = self._fetch(person)
        else:
            user, _ = self._look_up(person, may_be_absent=True)
            if not (user or may_be_absent):
                user = self._find_deactivated(person.address)
        if not (user or may_be_absent):
            raise _not_found(person)
        return Found(_as_person(person, user) if user else person)

    def _look_up(self, person: Person, *, may_be_absent: bool) -> tuple[SlackUser | None, bool]:
        def is_usable(user: SlackUser | None) -> bool:
            if not (user and user.is_active):
                return may_be_absent
            # Only such an answer can be confirmed later, by looking up the account.
            return user.address == person.address if person.address else bool(user.name)

        if not self._use_cache:
            return self._fetch(person), False
        key = (self._slack.identity, person.address or person.account)
        return cached(key, lambda: self._fetch(person), is_usable)

    def _fetch(self, person: Person) -> SlackUser | None:
        if not (person.address or person.account):
            return None
        try:
            if person.address:
                user = self._slack.call("users.lookupByEmail", email=person.address).get("user")
                return _read_user(user) if user else None
            return _read_user(self._slack.call("users.info", user=person.account).get("user") or {})
        except EffectError as error:
            if isinstance(error, SlackRefusedError) and error.reason in _UNKNOWN:
                return None
            if person.address or error.failure_kind is not FailureKind.PERMANENT:
                raise
            # An app that can't read users still tells them apart by id.
            return SlackUser()

    def _find_deactivated(self, address: str) -> SlackUser | None:
        """Tells a deactivated person from a wrong address, which a look-up by address does not."""
        key = (self._slack.identity, "deactivated", address)
        user: SlackUser | None = cached(key, lambda: self._search_list(address), bool)[0]
        return user

    def _search_list(self, address: str) -> SlackUser | None:
        """Returns None only if the whole list of users was read, and lacks the address."""
        cursor = None
        for _ in range(_MAX_PAGES):
            try:
                page = self._slack.call("users.list", limit=_PAGE_SIZE, cursor=cursor)
            except EffectError as error:
                if error.failure_kind is not FailureKind.PERMANENT:
                    raise
                break
            if "members" not in page:
                break
            for user in map(_read_user, page["members"]):
                if user.address == address:
                    return user
            if not (cursor := (page.get("response_metadata") or {}).get("next_cursor")):
                return None
        # They stay excluded by their address, which each click is compared with.
        return SlackUser(address)

    def _fetch_home(self) -> dict[str, str]:
        try:
            answer = self._slack.call("auth.test")
        except EffectError as error:
            if error.failure_kind is not FailureKind.PERMANENT:
                raise
            # A bad token fails later.
            answer = {}
        return {"team": answer.get("team_id") or "", "grid": answer.get("enterprise_id") or ""}


def current_user(slack: SlackClient, account: str, named_as: str = "") -> SlackUser:
    """Asks Slack about an account. Raises `EffectError` if Slack won't say whose it is.

    `named_as` is the address by which the cache found it. An entry that proves stale is dropped.
    """
    try:
        user = _read_user(slack.call("users.info", user=account).get("user") or {})
    except SlackRefusedError as error:
        # Slack has this method. Another server at `apiUrl` may know neither it nor guests.
        if error.reason != "unknown_method":
            raise
        user = SlackUser()
    if not user.is_active or named_as not in ("", user.address):
        forget((slack.identity, account), (slack.identity, named_as))
    return user


def _read_user(user: Json) -> SlackUser:
    in_grid = user.get("enterprise_user") or {}
    return SlackUser(
        address=normalize_address((user.get("profile") or {}).get("email") or ""),
        is_guest=any(map(user.get, _GUEST_FLAGS)),
        account=user.get("id") or "",
        name=user.get("name") or "",
        is_active=not (user.get("deleted") or user.get("is_bot")),
        is_stranger=bool(user.get("is_stranger")),
        team=user.get("team_id") or "",
        grid=in_grid.get("enterprise_id") or user.get("enterprise_id") or "",
    )


def _as_person(person: Person, user: SlackUser) -> Person:
    address, account = person.address or user.address, person.account or user.account
    return replace(person, address=address, account=account, name=user.name)


def _not_found(person: Person) -> InvalidError:
    return InvalidError("slack_user_not_found", f"Slack has no user {person}.")
