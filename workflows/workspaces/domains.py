"""Sending domains: a workspace may mail links to any address at or beneath one that is verified."""

import re

from django.db import transaction

from workflows.db import clock
from workflows.definition.addresses import HOST_LABEL, ascii_domain
from workflows.errors import EzFlowError, InvalidError, NotFoundError
from workflows.workspaces.change_log import log_change
from workflows.workspaces.models import Domain, Workspace

_NAME = re.compile(rf"(?:{HOST_LABEL}\.)*(?!\d+$){HOST_LABEL}")
# DNS allows 253 characters, and the record's name adds "_ezflow." to the domain's.
_MAX_NAME = 245
_LOOKUP_SECONDS = 5


class DnsUnavailableError(EzFlowError):
    status = 503


def clean_domain(name: str) -> str:
    """Convert the name to lower-case ASCII, as DNS and mail servers know it."""
    typed = name.strip().lower().removeprefix("@").removesuffix(".")
    try:
        cleaned = ascii_domain(typed[: _MAX_NAME + 1])
    except ValueError:
        cleaned = ""
    if max(len(typed), len(cleaned)) > _MAX_NAME or not _NAME.fullmatch(cleaned):
        raise InvalidError(
            "invalid_domain", f"{name[:_MAX_NAME]!r} is not a domain name such as example.com."
        )
    if "." not in cleaned:
        raise InvalidError(
            "invalid_domain",
            f"{cleaned!r} is a top-level domain, and would allow mail to everyone beneath it. "
            "Name your own domain, such as example.com.",
        )
    return cleaned


@transaction.atomic
def add_domain(workspace: Workspace, name: str) -> tuple[Domain, bool]:
    """Add a domain, and tell whether it is new. A repeat keeps its record and verification."""
    domain, created = Domain.objects.get_or_create(workspace=workspace, name=clean_domain(name))
    if created:
        log_change(workspace.id, f"Added domain {domain}.")
    return domain, created


def get_domain(workspace: Workspace, name: str) -> Domain:
    domain = Domain.objects.filter(workspace=workspace, name=clean_domain(name)).first()
    if domain is None:
        raise NotFoundError("domain_not_found", f"There is no domain {name!r}. Add it first.")
    return domain


@transaction.atomic
def remove_domain(workspace: Workspace, name: str) -> None:
    domain = get_domain(workspace, name)
    domain.delete()
    log_change(workspace.id, f"Removed domain {domain}.")


def trust_domain(workspace: Workspace, name: str) -> Domain:
    domain, _ = add_domain(workspace, name)
    _mark_verified(domain, Domain.Proof.OPERATOR)
    return domain


def verify_domain(domain: Domain) -> str | None:
    """Look for the domain's TXT record. Returns why it is still unverified, if it is."""
    if domain.verified_at:
        return None
    values = _txt_values(domain.record_name)
    if domain.record_value.encode() in values:
        _mark_verified(domain, Domain.Proof.DNS)
        return None
    found = "has no TXT record with the right value" if values else "has no TXT record"
    return (
        f"{domain.record_name} {found}. Publish one with the value {domain.record_value} "
        "and verify again; a DNS change can take a while to spread."
    )


def _txt_values(name: str) -> list[bytes]:
    import dns.exception
    import dns.resolver

    try:
        # The final dot keeps the resolver from trying the machine's search domains.
        records = dns.resolver.resolve(f"{name}.", "TXT", lifetime=_LOOKUP_SECONDS)
    except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
        return []
    except dns.exception.DNSException:
        raise DnsUnavailableError(
            "dns_unavailable", f"No DNS server answered for {name}. Try again later."
        ) from None
    return [b"".join(record.strings).strip() for record in records]


@transaction.atomic
def _mark_verified(domain: Domain, proof: str) -> None:
    domain.verified_at = clock.now()
    domain.verified_by = proof
    domain.save(update_fields=["verified_at", "verified_by"])
    how = "by its DNS record" if proof == Domain.Proof.DNS else "on the operator's word"
    log_change(domain.workspace_id, f"Verified domain {domain} {how}.")
