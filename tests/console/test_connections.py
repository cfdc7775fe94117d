import pytest
from django.contrib.admin.models import LogEntry

from tests.console.conftest import signed_in, url
from workflows.workspaces.connection_kinds import connection_kinds
from workflows.workspaces.connections import save_connection, webhook_url
from workflows.workspaces.models import Connection

SENDER = {"from": "Shop <shop@example.com>"}
PROVIDER = SENDER | {"webhookPassword": "hush-hush-hush-hush-hush"}
# Every secret holds "hush".
SETTINGS = {
    "http": {"baseUrl": "https://crm.example", "headers": {"Authorization": "Bearer hush"}},
    "slack": {"botToken": "xoxb-hush", "signingSecret": "hush2"},
    "whatsapp": {
        "phoneNumberId": 15,
        "accessToken": "hush",
        "appSecret": "hush2",
        "verifyToken": "hush3",
    },
    "webhook": {
        "signature": {"scheme": "hmac-sha256", "header": "X-Signature", "prefix": "sha256 "},
        "secret": "hush",
        "workflow": "{{ body.flow }}",
        "input": {"note": "</textarea><img src=x>", "n": [1, "{{ body.n }}"]},
    },
    "smtp": SENDER | {"host": "mail.example", "port": 587, "username": "me", "password": "hush"},
    "postmark": PROVIDER | {"serverToken": "hush"},
    "mailgun": PROVIDER | {"apiKey": "hush", "webhookSigningKey": "hush2"},
    "ses": PROVIDER | {"region": "eu-west-1", "accessKeyId": "hush", "secretAccessKey": "hush2"},
    "mailbox": {},
}


@pytest.fixture
def owner(world):
    return signed_in(world.workspace, "owner")


@pytest.fixture
def edit(world, owner):
    """Stores a connection, opens its form, and submits it with these changes."""

    def submit(kind, **changes):
        save_connection(world.workspace, "live", "one", kind, SETTINGS[kind])
        address = url(world.workspace, "connection", "live", "one")
        opened = owner.get(address)
        form = {field.name: field.value() or "" for field in opened.context["form"]}
        form |= {f"settings.{name}": value for name, value in changes.items()}
        answer = owner.post(address, form, follow=True)
        for page in (opened, answer):
            assert "hush" not in page.text
            assert "<img src=x" not in page.text
        assert "hush" not in str(LogEntry.objects.values())
        return answer

    return submit


def stored():
    return Connection.objects.get().raw_settings


@pytest.mark.parametrize("kind", sorted(connection_kinds()))
def test_a_form_saved_as_it_was_opened_changes_nothing(edit, kind):
    assert edit(kind).status_code == 200
    assert stored() == SETTINGS[kind]


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("http", {"baseUrl": "https://elsewhere.example"}),
        ("slack", {"apiUrl": "https://elsewhere.example"}),
        ("smtp", {"host": "elsewhere.example"}),
        ("smtp", {"port": "2525"}),
        ("smtp", {"security": "none"}),
        ("ses", {"region": "us-east-1"}),
    ],
)
def test_a_stored_secret_goes_nowhere_new(edit, kind, change):
    refused = edit(kind, **change)
    assert (refused.status_code, "Enter it again" in refused.text) == (400, True)
    assert stored() == SETTINGS[kind]


def test_secrets_are_replaced_moved_or_forgotten_on_request(edit):
    assert "Changed botToken of connection one" in edit("slack", botToken=" hush-new ").text
    assert stored() == {"botToken": "hush-new", "signingSecret": "hush2"}
    edit("smtp", host="new.example", password="hush-new")
    assert stored() == SETTINGS["smtp"] | {"host": "new.example", "password": "hush-new"}
    edit("smtp", username="", **{"password:forget": "on"})
    assert stored() == SENDER | {"host": "mail.example", "port": 587}
    edit("http", **{"headers:0:name": "", "headers:1:name": "X-Key", "headers:1:value": "hush-new"})
    assert stored()["headers"] == {"X-Key": "hush-new"}


@pytest.mark.parametrize(
    ("kind", "change", "error"),
    [
        ("http", {"headers:0:name": "X-Other"}, "Give it a value"),
        ("http", {"headers:1:value": "hush-new"}, "Give the value a name"),
        ("http", {"headers:1:name": "Authorization"}, "given twice"),
        ("http", {"headers:1:name": "a b", "headers:1:value": "hush-new"}, "must be letters"),
        ("webhook", {"input": '{"a": }'}, "not valid JSON"),
        ("webhook", {"signature.header": "", "secret": "hush-new"}, "Enter it again"),
        ("smtp", {"port": "high", "password": "hush-new"}, "Expected a number"),
        ("smtp", {"security": "rot13", "password": "hush-new"}, "Expected"),
    ],
)
def test_an_error_is_named_and_nothing_is_saved(edit, kind, change, error):
    refused = edit(kind, **change)
    assert (refused.status_code, error in refused.text) == (400, True)
    assert stored() == SETTINGS[kind]


def test_a_new_connection_shows_its_webhook_url_to_owners_and_replaces_no_other(world, owner):
    new = url(world.workspace, "connection-new", "slack")
    form = {"name": "team", "mode": "test", "settings.signingSecret": "hush"}
    created = owner.post(new, form | {"settings.botToken": "first"}, follow=True)
    connection = Connection.objects.get(mode="test")
    assert webhook_url(connection) in created.text
    listing = signed_in(world.workspace, "operator").get(url(world.workspace, "connections")).text
    assert "team" in listing
    assert connection.public_id not in listing
    assert "already a test" in owner.post(new, form | {"settings.botToken": "second"}).text
    assert stored()["botToken"] == "first"
    owner.post(url(world.workspace, "connection-delete", "test", "team"))
    assert not Connection.objects.exists()


def test_a_refused_secret_that_is_optional_can_be_left_out_of_the_next_try(world, owner, edit):
    def password_in(page):
        return page.context["form"]["settings.password"]

    form = {f"settings.{name}": value for name, value in SENDER.items()}
    form |= {"name": "mail", "mode": "test", "settings.host": "mail.example", "settings.port": "x"}
    new = url(world.workspace, "connection-new", "smtp")
    for page in (
        owner.post(new, form | {"settings.password": "hush"}),
        stored_before := edit("smtp", **{"from": "nobody"}, password="hush-new"),
    ):
        assert "Enter it again" in password_in(page).errors[0]
        assert "required" not in str(password_in(page))
    assert "the stored one is kept" in stored_before.text


def test_every_field_of_the_webhook_form_has_help(world, owner):
    form = owner.get(url(world.workspace, "connection-new", "webhook")).context["form"]
    assert not [f.name for f in form if f.name.startswith("settings.") and not f.help_text]
