import pytest
from django.contrib import admin
from django.test import Client
from django.urls import reverse
from django.utils import timezone

from tests.api.conftest import PAUSE
from workflows.catalog import save_workflow
from workflows.engine.chores import run_due_work
from workflows.engine.jobs import start_job
from workflows.models import Effect, Job, Step
from workflows.workspaces.domains import add_domain
from workflows.workspaces.keys import new_key
from workflows.workspaces.members import add_member
from workflows.workspaces.models import ApiKey, Domain, Member
from workflows.workspaces.tenants import create_workspace

MODELS = [model for model in admin.site._registry if model._meta.app_label.startswith("ezflow")]


def url(model, page, *args):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{page}", args=args)


def signed_in(workspace, role):
    client = Client()
    client.force_login(add_member(workspace, f"{role}@{workspace.slug}.example", role).user)
    return client


@pytest.fixture
def acme(db):
    """A workspace with a row on every page."""
    workspace = create_workspace("acme")
    add_member(workspace, "ops@example.com")
    new_key(workspace, "live")
    add_domain(workspace, "example.com")
    save_workflow(workspace, PAUSE)
    job = start_job(workspace, "live", "pause", input={"note": "<b>bold</b>"}).job
    run_due_work()
    Effect.objects.create(
        job=job,
        workspace=workspace,
        step_id=job.id,
        due_at=timezone.now(),
        max_attempts=1,
        backoff_seconds=1,
        repeatable=True,
    )
    return workspace


@pytest.fixture
def rows(acme):
    return [model.objects.all()[0] for model in MODELS]


@pytest.mark.parametrize("role", ["owner", "operator", "superuser"])
def test_every_page_loads_read_only_and_without_secrets(acme, rows, admin_client, role):
    client = admin_client if role == "superuser" else signed_in(acme, role)
    digest = ApiKey.objects.get().digest
    for row in rows:
        listing, detail = client.get(url(row, "changelist")), client.get(url(row, "change", row.pk))
        assert row in listing.context["cl"].result_list
        assert detail.status_code == 200
        assert digest not in listing.text + detail.text
        assert client.post(url(row, "change", row.pk)).status_code == 403
        assert client.post(url(row, "delete", row.pk), {"post": "yes"}).status_code == 403
        assert client.get(url(row, "add")).status_code == 403 or isinstance(row, Domain)


def test_another_workspaces_owner_sees_nothing_even_as_an_approver_here(acme, rows):
    rival = create_workspace("rival")
    client = signed_in(rival, "owner")
    add_member(acme, "owner@rival.example", "approver")
    for row in rows:
        listed = client.get(url(row, "changelist")).context["cl"].result_list
        assert set(listed) <= {rival, *rival.members.all()}
        for page in ("change", "history"):
            assert client.get(url(row, page, row.pk)).url == reverse("admin:index")


def test_an_approver_is_not_let_in(acme, rows):
    client = signed_in(acme, "approver")
    for row in rows:
        for path in (url(row, "changelist"), url(row, "change", row.pk)):
            assert "login" in client.get(path).url


@pytest.mark.parametrize(("role", "status"), [("operator", 302), ("approver", 200)])
def test_the_role_decides_who_can_log_in(acme, client, role, status):
    user = add_member(acme, "sam@example.com", role).user
    user.set_password("correct horse")
    user.save()
    form = {"username": "sam@example.com", "password": "correct horse"}
    assert client.post(reverse("admin:login"), form).status_code == status


def test_a_hidden_column_cannot_be_guessed_through_a_filter(acme):
    client = signed_in(acme, "owner")
    assert client.get(url(ApiKey, "changelist"), {"digest__startswith": "a"}).status_code == 400
    assert client.get(url(Member, "changelist"), {"role__exact": "owner"}).status_code == 200


def test_a_job_links_to_its_steps_whose_output_stays_text(acme):
    client, job = signed_in(acme, "operator"), Job.objects.get()
    steps = f"{url(Step, 'changelist')}?job={job.id}"
    assert steps in client.get(url(Job, "change", job.id)).text
    note, _ = client.get(steps).context["cl"].result_list
    assert "&lt;b&gt;bold" in client.get(url(Step, "change", note.id)).text


def test_an_owner_adds_and_verifies_a_domain(acme, dns_server):
    client = signed_in(acme, "owner")

    def add(name):
        return client.post(url(Domain, "add"), {"workspace": acme.id, "name": name}, follow=True)

    assert "top-level domain" in add("org").text
    assert "already exists" in add("EXAMPLE.com").text
    listing = add("Example.ORG")
    domain = acme.domains.get(name="example.org")
    assert domain.record_value in listing.text

    verify = {"action": "verify", "_selected_action": domain.id}
    assert "has no TXT record" in client.post(url(Domain, "changelist"), verify, follow=True).text
    dns_server.txt[domain.record_name] = [domain.record_value]
    client.post(url(Domain, "changelist"), verify)
    assert acme.domains.get(verified_at__isnull=False) == domain


def test_owning_one_workspace_gives_no_say_over_anothers_domains(acme, dns_server):
    assert signed_in(acme, "operator").get(url(Domain, "add")).status_code == 403
    client = signed_in(create_workspace("rival"), "owner")
    add_member(acme, "owner@rival.example", "operator")
    domain = acme.domains.get()
    dns_server.txt[domain.record_name] = [domain.record_value]
    client.post(url(Domain, "add"), {"workspace": acme.id, "name": "example.org"})
    client.post(url(Domain, "changelist"), {"action": "verify", "_selected_action": domain.id})
    assert acme.domains.get().verified_at is None
