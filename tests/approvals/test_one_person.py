"""One person has one say, under however many addresses."""

import pytest
from django.core.management.sql import emit_post_migrate_signal

from tests.approvals.asking import approval, mail_counts, wait_id
from tests.approvals.test_approval import ANN, BOB
from tests.support.api import refusal
from tests.support.inbox import SignedIn
from workflows.errors import EzFlowError
from workflows.workspaces.models import Member

TAGGED = "Ann+refunds@example.com"


def test_an_address_with_a_tag_gives_no_second_vote(world):
    with pytest.raises(EzFlowError, match="quorum is 2"):
        world.save(approval([ANN, TAGGED], quorum=2))


def test_a_tag_gets_nobody_past_an_exclusion(world):
    run = world.start(approval([ANN, BOB], exclude=TAGGED))
    assert mail_counts(ANN, BOB) == [0, 1]

    body = {"from": BOB, "to": "ann+other@example.com"}
    assert refusal(world.api.post(f"waits/{wait_id(run)}/reassign", body)) == (409, "excluded")


def test_an_account_is_not_made_two_members_of_a_workspace(world):
    ann = SignedIn(world.workspace, ANN)
    ann.user.email = "ann.lee@example.com"
    ann.user.save()

    with pytest.raises(EzFlowError, match=f"already the member {ANN}"):
        SignedIn(world.workspace, "ann.lee@example.com")


def test_both_spellings_of_a_domain_are_one_person(world):
    unicode, punycode = "Info@bücher.example", "info@xn--bcher-kva.example"
    # As 0.1.0 stored it, until `migrate` runs.
    Member.objects.create(workspace=world.workspace, email=unicode.lower())
    emit_post_migrate_signal(0, False, "default")

    with pytest.raises(EzFlowError, match="quorum is 2"):
        world.save(approval([unicode, punycode], quorum=2))
    world.start(approval([punycode, BOB], exclude=unicode))
    assert mail_counts(punycode, BOB) == [0, 1]
    world.start(approval([unicode]))
    assert mail_counts(punycode) == [1]
