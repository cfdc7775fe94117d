"""Turns the addresses, users and groups that a node names into people."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from waits.models import Recipient
from waits.nodes.people import PersonOrGroup, register_people_directory
from waits.recipients import groups
from waits.recipients.host_users import all_users, people_for_users, users_with_keys
from waits.recipients.person import People, Person
from waits.recipients.revocations import find_revocations
from workflows.definition.node import Directory
from workflows.definition.requester import Requester
from workflows.errors import InvalidError
from workflows.workspaces.accounts import accounts_with, has_host_users
from workflows.workspaces.models import Member
from workflows.workspaces.recipients import members_among, require_mailable_addresses

_MAX_USERS_READ = 4 * groups.MAX_GROUP_SIZE


@dataclass(frozen=True)
class StoredPeople:
    """Looks people up for one Job, as they are now."""

    job: Directory

    def to_ask(self, names: Sequence[str | PersonOrGroup]) -> list[Person]:
        people = (person for name in names for person in self._read(name, to_ask=True))
        return with_members_users(self.job.workspace_id, people)

    def to_exclude(self, names: Sequence[str | PersonOrGroup], node_id: str) -> list[Person]:
        people = (person for name in names for person in self._read(name, to_ask=False))
        excluded = with_members_users(self.job.workspace_id, people)
        # The accounts too, so that changing an address later doesn't end its exclusion.
        addresses = {person.address for person in excluded if not person.is_host_user}
        accounts = self._vouched(accounts_with(self.job.workspace_id, addresses))
        known = {person.user for person in (*excluded, *accounts)}
        at_start = self.job.users_excluded_at_start(node_id) if names else []
        accounts += [Person(user=key) for key in at_start if key not in known]
        return list(dict.fromkeys([*excluded, *accounts, *self._earlier_voters_among(excluded)]))

    def requesters(self) -> list[Person]:
        return self._vouched(self.job.requesters())

    def _vouched(self, identities: Sequence[Requester]) -> list[Person]:
        """Make people of identities. Only a membership vouches for a user's address."""
        if not identities:
            return []
        users = {each.user for each in identities if each.user}
        members = Member.objects.filter(workspace_id=self.job.workspace_id, user_id__in=users)
        vouched = {(email, str(user)) for email, user in members.values_list("email", "user_id")}
        return [
            Person(address, user=user, is_host_user=bool(user) and (address, user) not in vouched)
            for address, user in identities
        ]

    def require_mailable(self, people: Iterable[Person]) -> None:
        """Refuse unless each may be mailed. Someone with an account here always may."""
        addresses = [person.address for person in people if not person.user]
        require_mailable_addresses(self.job.workspace_id, addresses)

    def _earlier_voters_among(self, excluded: list[Person]) -> list[Person]:
        """Find the host's users who voted in this Job under an address that they could change."""
        if not excluded or not has_host_users(self.job.workspace_id):
            return []
        voters = Recipient.objects.filter(wait__job_id=self.job.job_id, is_host_user=True)
        named = People(excluded)
        return [voter.person for voter in voters.exclude(answered_at=None) if voter.person in named]

    def _read(self, name: str | PersonOrGroup, *, to_ask: bool) -> list[Person]:
        if isinstance(name, str):
            return [Person.written(name)]
        if name.user is not None:
            return [find_user(self.job.workspace_id, name.user)]
        if name.group is None:
            raise InvalidError("invalid_value", "A group or a user is null.")
        people = self._read_group(name.group)
        if not to_ask:
            return people
        revoked = find_revocations(self.job.workspace_id, people, by_mail=False)
        if not (people := [person for person in people if person not in revoked]):
            raise InvalidError("group_empty", f"The group {name.group!r} has no active member.")
        if len(people) > groups.MAX_GROUP_SIZE:
            raise groups.too_large(name.group)
        return people

    def _read_group(self, name: str) -> list[Person]:
        workspace_id = self.job.workspace_id
        ours = groups.find_group(workspace_id, self.job.mode, name)
        theirs = groups.find_django_group(workspace_id, name)
        if ours and theirs:
            message = f"Both an EzFlow group and a Django group are named {name!r}. Rename one."
            raise InvalidError("group_ambiguous", message)
        if ours:
            return [Person(address, groups=(groups.key_of(ours),)) for address in ours.members]
        if not theirs:
            message = f"There is no group {name!r}. Create it with `PUT /groups/{name}`."
            raise InvalidError("group_not_found", message)
        # Far enough to pass over deactivated users, and never all of a host's customers.
        users = list(all_users().filter(groups=theirs).order_by("pk")[: _MAX_USERS_READ + 1])
        if len(users) > _MAX_USERS_READ:
            raise groups.too_large(name)
        key = (groups.key_of(theirs),)
        return [replace(person, groups=key) for person in people_for_users(workspace_id, users)]


def find_user(workspace_id: int, key: str) -> Person:
    if not has_host_users(workspace_id):
        message = "A user counts only in a host project's workspace `default`. Write an address."
        raise InvalidError("user_not_found", message)
    for person in people_for_users(workspace_id, users_with_keys([key])):
        return person
    raise InvalidError("user_not_found", f"There is no user with the primary key {key[:80]!r}.")


def with_members_users(workspace_id: int, people: Iterable[Person]) -> list[Person]:
    """Give each person who is known by a member's address that member's user."""
    people = list(people)
    addresses = {person.address for person in people if person.address and not person.user}
    members = members_among(workspace_id, addresses)
    users = {email: str(user) for email, user in members.items() if user}
    return [replace(person, user=person.user or users.get(person.address, "")) for person in people]


register_people_directory(StoredPeople)
