"""No example lets someone approve their own request."""

import pytest

OPS = "ops@example.com"


@pytest.mark.parametrize(
    ("slug", "input"),
    [
        ("temporary-access", {"user": "Ops+db@example.com", "role": "db-admin", "for": "PT2M"}),
        (
            "temporary-access",
            {"user": "dev@example.com", "requester": OPS, "role": "r", "for": "P1D"},
        ),
        ("refund", {"amount": 700, "customer": "ACME Ltd", "requester": OPS}),
    ],
)
def test_the_only_approver_cannot_be_the_requester(flows, slug, input):
    flows.load(f"examples/{slug}*.yaml")

    assert flows.start(slug, input).error["code"] == "quorum_unreachable"
    assert flows.mails() == []


def test_nobody_reviews_their_own_grant(flows):
    flows.load("examples/access-review.yaml")
    flows.stub("example.list_grants", [{"id": "grant-1", "user": OPS, "reviewer": OPS}])

    [error] = flows.start("access-review", {"count": 1}).output("report")["errors"]
    assert f"Excluded: {OPS}" in error
    assert flows.mails() == []
