import pytest
from django.contrib.sessions.models import Session
from django.test import Client

from ezflow.models import LoginAttempt

PROXY = "10.0.0.2"


@pytest.fixture(autouse=True)
def _account(world, admin_user):
    pass


def log_in(password, *, client=None, name="admin", via="", peer=PROXY, path="/login/"):
    """The addresses are only ever headers of an in-process request."""
    fields = {"username": name, "password": password}
    response = (client or Client()).post(path, fields, REMOTE_ADDR=peer, HTTP_X_FORWARDED_FOR=via)
    return response.status_code


@pytest.mark.parametrize("path", ["/login/", "/admin/login/"])
def test_after_five_failures_even_the_right_password_waits_five_minutes(world, path):
    spellings = ["admin", " admin ", "\uff41dmin", "admin", "admin"]
    assert [log_in("guess", name=name, path=path) for name in spellings] == [200] * 5
    for _ in range(4):
        world.skip(minutes=1)
        assert log_in("password", path=path) == 429
    world.skip(minutes=1)
    assert log_in("password", path=path) == 302


def test_logins_that_succeed_use_nothing_up():
    assert {log_in("password") for _ in range(7)} == {302}


def test_one_guesser_behind_the_proxy_locks_nobody_else_out_whatever_it_claims():
    tries = [log_in("guess", via=f"8.8.8.{n}, 9.9.9.9, 10.0.0.7") for n in range(30)]
    assert tries == [200] * 5 + [429] * 25
    assert log_in("password", via="8.8.8.1") == 302


def test_a_peer_on_the_internet_is_no_proxy_and_an_ipv6_network_is_one_client():
    assert [log_in("guess", peer=f"2620:fe::{n}", via=f"8.8.8.{n}") for n in range(6)][-1] == 429


def test_many_guessers_are_slowed_but_do_not_lock_out_a_browser_that_is_known(client):
    assert log_in("password", client=client) == 302
    client.post("/logout/")
    assert [log_in("guess", via=f"8.8.8.{n}") for n in range(26)] == [200] * 25 + [429]
    assert log_in("password", client=client) == 302
    assert [log_in("guess", client=client) for _ in range(6)] == [200] * 5 + [429]


def test_a_browser_known_for_one_account_has_no_allowance_for_another(client, django_user_model):
    django_user_model.objects.create_user("eve", password="hers")
    assert log_in("hers", client=client, name="eve") == 302
    assert [log_in("guess") for _ in range(5)] == [200] * 5
    assert log_in("guess", client=client) == 429


def test_one_password_cannot_be_tried_on_every_account_and_no_name_is_stored():
    tries = [log_in("guess", name=f"person\0{n}", via="not an address") for n in range(101)]
    assert tries == [200] * 100 + [429]
    assert "person" not in str(list(LoginAttempt.objects.values()))


def test_a_reader_of_the_database_cannot_take_over_a_session(client):
    assert log_in("password", client=client) == 302
    cookie, thief = client.cookies["sessionid"].value, Client()
    thief.cookies["sessionid"] = Session.objects.get().session_key
    assert [each.get("/password/").status_code for each in (client, thief)] == [200, 302]

    client.post("/logout/")
    thief.cookies["sessionid"] = cookie
    assert (thief.get("/password/").status_code, Session.objects.count()) == (302, 0)
