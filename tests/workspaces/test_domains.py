import pytest

from workflows.errors import EzFlowError, InvalidError
from workflows.workspaces.domains import add_domain, trust_domain, verify_domain
from workflows.workspaces.members import add_member
from workflows.workspaces.recipients import why_not_mailable


def test_a_domain_is_verified_by_its_txt_record_even_in_pieces(acme, dns_server):
    domain, _ = add_domain(acme, "example.com")
    assert "example.com is not verified yet" in why_not_mailable(acme.id, "ops@example.com")
    assert "has no TXT record." in verify_domain(domain)
    value = domain.record_value
    dns_server.txt["_ezflow.example.com"] = ['"v=spf1 -all"', f'"{value[:9]}" "{value[9:]}"']
    assert verify_domain(domain) is None
    assert why_not_mailable(acme.id, "ops@example.com") is None


def test_one_workspaces_record_verifies_nothing_for_another(acme, rival, dns_server):
    ours, theirs = (add_domain(workspace, "example.com")[0] for workspace in (acme, rival))
    dns_server.txt[ours.record_name] = [ours.record_value]
    assert verify_domain(ours) is None
    assert "no TXT record with the right value" in verify_domain(theirs)
    assert why_not_mailable(rival.id, "ops@example.com")


def test_a_dns_failure_is_not_taken_for_a_missing_record(acme, dns_server):
    dns_server.broken = True
    with pytest.raises(EzFlowError, match="Try again later"):
        verify_domain(add_domain(acme, "example.com")[0])


@pytest.mark.parametrize("typed", ["Bücher.example", " xn--bcher-kva.example. ", "@bücher.example"])
def test_a_domain_is_the_same_however_it_is_typed(acme, typed):
    assert trust_domain(acme, typed).name == "xn--bcher-kva.example"
    assert why_not_mailable(acme.id, "ops@bücher.example") is None


@pytest.mark.parametrize(
    "name",
    ["com", "com.", ".com", "", "*.example.com", "a..com", "10.0.0.1", "a\0.com", "a." * 200 + "b"],
)
def test_a_top_level_or_malformed_domain_is_never_trusted(acme, name):
    with pytest.raises(InvalidError):
        trust_domain(acme, name)


@pytest.mark.parametrize("address", ["a@example.com", "A@EU.Mail.Example.COM", "Guest@example.org"])
def test_members_and_addresses_beneath_a_verified_domain_may_be_mailed(acme, rival, address):
    trust_domain(acme, "example.com")
    add_member(acme, "guest@example.org")
    assert why_not_mailable(acme.id, address) is None
    assert why_not_mailable(rival.id, address)


@pytest.mark.parametrize(
    "address", ["a@evil-example.com", "a@example.com.evil.org", "example.com@evil.org"]
)
def test_a_lookalike_is_refused_with_the_address_the_reason_and_the_fix(acme, address):
    trust_domain(acme, "example.com")
    refusal = why_not_mailable(acme.id, address)
    assert refusal.startswith(f"{address} is not a member")
    assert "verify the domain" in refusal


@pytest.mark.parametrize(
    "address",
    [
        "a@evil.org,b@example.com",
        "a@evil.org\nb@example.com",
        "<a@evil.org>@example.com",
        "a@[::1]",
    ],
)
def test_a_second_address_cannot_ride_along(acme, address):
    trust_domain(acme, "example.com")
    assert "is not an email address" in why_not_mailable(acme.id, address)
