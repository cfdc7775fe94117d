"""Who someone is, and when two mentions are of one person. Needs no database."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from workflows.definition.addresses import normalize_address
from workflows.definition.values import Json

_TAG = re.compile(r"(?<=.)\+[^@]*")
_USER_PREFIX = "user:"


@dataclass(frozen=True)
class Person:
    """Known by an address, an account in a chat service, a Django user, or several of these."""

    address: str = ""
    account: str = ""
    name: str = ""
    # The primary key of their Django user, as text.
    user: str = ""
    # A host's user who is no member. They may have typed any address, so it proves nothing.
    is_host_user: bool = False
    # The keys of the groups for which they are asked. Empty if they were named themselves.
    groups: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # Slack and a host's accounts spell an address as its owner typed it.
        object.__setattr__(self, "address", normalize_address(self.address))

    @classmethod
    def written(cls, text: str) -> "Person":
        """Read an address, `user:ID`, or an account in a chat service."""
        text = text.strip()
        if "@" in text:
            return cls(address=text)
        if text.startswith(_USER_PREFIX):
            return cls(user=text.removeprefix(_USER_PREFIX))
        return cls(account=text)

    @classmethod
    def from_json(cls, stored: Json) -> "Person":
        return cls(**stored | {"groups": tuple(stored.get("groups", ()))})

    def as_json(self) -> Json:
        return {name: value for name, value in vars(self).items() if value}

    def __str__(self) -> str:
        return self.address or self.account or self.user_name

    @property
    def user_name(self) -> str:
        return _USER_PREFIX + self.user

    def identifiers(self) -> Iterator[tuple[str, str]]:
        known = {"mailbox": mailbox_of(self.address), "account": self.account, "user": self.user}
        return ((kind, value) for kind, value in known.items() if value)

    def is_same(self, other: "Person") -> bool:
        """Say whether they may be one person, and so must not count twice."""
        shared = self._shared_with(other)
        if self.user and other.user and (self.is_host_user or other.is_host_user):
            shared.discard("mailbox")
        return bool(shared)

    def is_surely(self, other: "Person") -> bool:
        """Say whether they are one person, whatever a host's user has typed as their address."""
        shared = self._shared_with(other)
        return "user" in shared if self.is_host_user or other.is_host_user else bool(shared)

    def _shared_with(self, other: "Person") -> set[str]:
        return {kind for kind, _ in set(self.identifiers()).intersection(other.identifiers())}


class People:
    """A set of people, in which finding someone takes the same time however many there are."""

    def __init__(self, people: Iterable[Person] = ()) -> None:
        self._by_identifier: dict[tuple[str, str], list[Person]] = defaultdict(list)
        for person in people:
            self.add(person)

    def add(self, person: Person) -> None:
        for identifier in person.identifiers():
            self._by_identifier[identifier].append(person)

    def matching(self, person: Person) -> list[Person]:
        """List those who may be `person`."""
        alike = (each for key in person.identifiers() for each in self._by_identifier.get(key, ()))
        return list(filter(person.is_same, alike))

    def __contains__(self, person: Person) -> bool:
        return bool(self.matching(person))


def mailbox_of(address: str) -> str:
    """Returns the address without its +tag. Anyone can add one, and the mail is still theirs."""
    address = normalize_address(address)
    return _TAG.sub("", address) if "+" in address else address
