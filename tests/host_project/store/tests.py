import os

import pytest

import ezflow
from store.models import Order, Person
from workflows.workspaces.members import add_member


def test_ezflow_is_the_installed_one():
    assert ezflow.__file__.startswith(os.environ["PYTHONPATH"])


def test_an_order_ships_once_approved(flows, client):
    flows.load("order.yaml")
    client.post("/orders/", {"total": "12.50"})
    [job] = flows.jobs()

    flows.skip(days=29)
    flows.mail(to="ops@shop.example").approve()
    flows.skip(seconds=3)

    assert job.output("ship") == {"total": "12.50"}
    assert Order.objects.get().shipped


def test_a_request_that_fails_starts_nothing(flows, client, monkeypatch):
    flows.load("order.yaml")
    monkeypatch.setattr("store.views.JsonResponse", None)

    with pytest.raises(TypeError):
        client.post("/orders/", {"total": "1"})

    assert (flows.jobs(), flows.mails()) == ([], [])


def test_the_projects_own_users_reach_the_admin_and_the_api_reference(flows, client):
    flows.load("order.yaml")
    job = flows.start("order", {"id": 1, "total": 1})
    person = Person.objects.create(mail="boss@shop.example", is_staff=True)
    add_member(flows.workspace, person.mail, "owner")
    client.force_login(person)

    assert client.get("/backoffice/", follow=True).status_code == 200
    assert client.get("/flows/api/v1/docs").status_code == 200
    assert "/flows/r/" in flows.mail().text
    assert job.status == "WAITING"
