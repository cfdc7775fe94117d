"""Who may be sent a link from EzFlow's own sender."""

from collections.abc import Collection, Iterable
from typing import Any

from workflows.db.statements import InIds, Param, Statement
from workflows.errors import InvalidError
from workflows.workspaces.domains import clean_domain
from workflows.workspaces.members import clean_address
from workflows.workspaces.models import Domain, Member

_MAX_NAMED = 20

_MEMBERS = Statement(
    Member.objects.filter(InIds("email", "addresses"), workspace_id=Param("workspace")).values_list(
        "email", "user_id"
    )
)
_VERIFIED_DOMAINS = Statement(
    Domain.objects.filter(workspace_id=Param("workspace"), verified_at__isnull=False).values_list(
        "name"
    )
)


def members_among(workspace_id: int, addresses: Collection[str]) -> dict[str, Any]:
    """Map each of these addresses that is a member's to their user's primary key, or to None."""
    return dict(_MEMBERS.values(workspace=workspace_id, addresses=addresses)) if addresses else {}


def why_not_mailable(workspace_id: int, address: str) -> str | None:
    try:
        address = clean_address(address)
    except InvalidError as error:
        return f"{error.message} Write one plain address, such as ops@example.com."
    if Member.objects.filter(workspace_id=workspace_id, email=address).exists():
        return None
    host = address.rpartition("@")[2]
    domains = Domain.objects.filter(workspace_id=workspace_id, name__in=_host_and_parents(host))
    if any(domain.verified_at for domain in domains):
        return None
    if domains:
        return (
            f"{address} is not a member of this workspace, and {domains[0].name} is not verified "
            "yet. Publish its TXT record and verify it, or add the address as a member."
        )
    return (
        f"{address} is not a member of this workspace, and {host} is not at or beneath a "
        "verified domain. Add the address as a member, or verify the domain."
    )


def require_mailable_addresses(workspace_id: int, addresses: Collection[str]) -> None:
    """Refuse unless all of these clean addresses may be mailed. It names the first few."""
    others = set(addresses).difference(members_among(workspace_id, addresses))
    if others and (others := others - at_verified_domains(workspace_id, others)):
        named = [address for address in addresses if address in others][:_MAX_NAMED]
        causes = (why_not_mailable(workspace_id, address) for address in named)
        raise InvalidError("recipient_not_allowed", " ".join(filter(None, causes)))


def at_verified_domains(workspace_id: int, addresses: Iterable[str]) -> set[str]:
    """Return those of `addresses` that are at or beneath a verified domain."""
    verified = {name for (name,) in _VERIFIED_DOMAINS.values(workspace=workspace_id)}
    return {
        address
        for address in addresses
        if verified.intersection(_host_and_parents(address.rpartition("@")[2]))
    }


def _host_and_parents(host: str) -> list[str]:
    try:
        labels = clean_domain(host).split(".")
    except InvalidError:
        return []
    return [".".join(labels[start:]) for start in range(len(labels) - 1)]
