from tests.support.api import refusal


def test_a_domain_is_added_verified_and_removed(api, dns_server):
    added = api.put("domains/Example.com")
    assert (added.status_code, added.json()["verified"]) == (201, False)
    again = api.put("domains/example.com")
    assert (again.status_code, again.json()) == (200, added.json())
    record = added.json()["record"]

    early = api.post("domains/example.com/verify").json()
    assert not early["verified"]
    assert record["value"] in early["reason"]

    dns_server.txt[record["name"]] = [record["value"]]
    assert api.post("domains/example.com/verify").json()["verified"]
    assert api.get("domains/example.com").json()["verifiedAt"].endswith("Z")

    assert api.delete("domains/example.com").status_code == 204
    assert api.all("domains") == []


def test_a_test_key_reads_domains_and_changes_none(api, test_mode, dns_server):
    api.put("domains/example.com")
    assert test_mode.get("domains/example.com").status_code == 200
    for response in (
        test_mode.put("domains/example.org"),
        test_mode.post("domains/example.com/verify"),
        test_mode.delete("domains/example.com"),
    ):
        assert refusal(response) == (403, "live_key_required")


def test_another_workspaces_domain_is_not_found(api, rival, dns_server):
    api.put("domains/example.com")
    assert refusal(rival.post("domains/example.com/verify")) == (404, "domain_not_found")
    assert rival.all("domains") == []


def test_a_dns_outage_asks_for_another_try(api, dns_server):
    api.put("domains/example.com")
    dns_server.broken = True
    assert refusal(api.post("domains/example.com/verify")) == (503, "dns_unavailable")
