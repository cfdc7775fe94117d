import pytest
from django.core.management import CommandError

from workflows.workspaces.keys import authenticate
from workflows.workspaces.models import Workspace


def test_create_prints_keys_that_work_and_passwords_that_log_in(ezflow, client):
    created = ezflow(
        "workspace", "create", "acme", "--member", "Ann@Example.com", "--budget", 10, "--json"
    )

    assert authenticate(created["liveKey"]).mode == "live"
    assert authenticate(created["testKey"]).mode == "test"
    assert Workspace.objects.get().budget == 10
    [member] = created["members"]
    assert member["role"] == "approver"
    login = {"username": "ann@example.com", "password": member["password"]}
    assert client.post("/login/", login).status_code == 302


def test_a_bad_member_creates_nothing(ezflow):
    with pytest.raises(CommandError, match="'bob' is not an email address"):
        ezflow("workspace", "create", "acme", "--member", "ann@example.com", "--member", "bob")

    assert not Workspace.objects.exists()


def test_a_member_who_has_a_password_keeps_it(ezflow, client):
    [ann] = ezflow("workspace", "create", "acme", "--member", "ann@example.com", "--json")[
        "members"
    ]

    again = ezflow("workspace", "add-member", "acme", ann["email"], "--role", "owner", "--json")

    assert again == {"email": ann["email"], "role": "owner"}
    assert client.login(username=ann["email"], password=ann["password"])


def test_the_list_follows_changes_and_shows_no_whole_key(ezflow):
    created = ezflow("workspace", "create", "acme", "--member", "ann@example.com", "--json")
    key = ezflow("workspace", "new-key", "acme", "--test").strip()
    ezflow("workspace", "revoke-key", "acme", created["testKey"])
    ezflow("workspace", "add-member", "acme", "bob@example.com")
    ezflow("workspace", "remove-member", "acme", "ann@example.com")
    ezflow("workspace", "trust-domain", "acme", "Example.org")

    [listed] = ezflow("workspace", "list", "--json")

    assert authenticate(key).mode == "test"
    assert authenticate(created["testKey"]) is None
    assert sorted(listed["keys"]) == [created["liveKey"][:16], key[:16]]
    assert listed["members"] == [{"email": "bob@example.com", "role": "approver"}]
    assert listed["domains"] == ["example.org"]
    assert "bob@example.com (approver)" in ezflow("workspace", "list")


def test_an_unknown_workspace_is_named(ezflow):
    with pytest.raises(CommandError, match="no workspace 'nope'"):
        ezflow("workspace", "new-key", "nope")


def test_a_key_has_scopes_a_name_and_a_last_use(ezflow):
    ezflow("workspace", "create", "acme")
    options = ["--scope", "decide", "ask", "--scope", "run", "--name", "Shop"]
    key = ezflow("workspace", "new-key", "acme", *options).strip()
    authenticate(key)

    first, _, shop = ezflow("workspace", "keys", "acme", "--json")

    assert (first["scopes"], first["lastUsedAt"]) == (["admin"], None)
    assert (shop["name"], shop["scopes"]) == ("Shop", ["ask", "run", "decide"])
    assert shop["lastUsedAt"] in ezflow("workspace", "keys", "acme")


def test_advice_names_the_program_that_reaches_this_database(ezflow, settings):
    with pytest.raises(CommandError, match="`ezflow workspace create`"):
        ezflow("jobs", "--workspace", "absent")

    settings.ROOT_URLCONF = "ezflow.urls"
    with pytest.raises(CommandError, match=r"`python manage\.py workspace create`"):
        ezflow("jobs", "--workspace", "absent")
