"""Every URL of the admin site, as each role. They come from the URLconf, so none is missed."""

import re
from datetime import timedelta

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.urls import URLResolver, get_resolver, include, path, reverse
from django.utils import timezone

from ezflow.accounts.invitations import invite
from ezflow.admin import ConsoleAdmin
from ezflow.models import Console
from ezflow.notifications.subscriptions import parse_subscription, put_subscription
from tests.console.conftest import signed_in
from tests.console.stories import BROKEN, ORDER, PAYMENT, REFUND
from tests.storage.conftest import COUNT
from tests.support.mail import links_for
from tests.triggers.conftest import flow
from waits.models import CommWaitPool
from waits.recipients.delegations import set_delegation
from waits.recipients.groups import get_group, put_group
from workflows.files.file import File
from workflows.files.store import FileStore
from workflows.models import BulkAction, Delivery, StoredValue
from workflows.workspaces.connections import save_connection
from workflows.workspaces.domains import add_domain
from workflows.workspaces.members import add_member
from workflows.workspaces.tenants import create_workspace

# A page that is in neither set is for owners.
OPEN_TO_OPERATORS = {
    *("overview", "jobs", "jobs-cancel", "jobs-retry", "waits", "problems"),
    *("bulk-actions", "bulk-action", "bulk-action-stop"),
    *("job", "job-input", "job-step", "job-history", "job-cancel", "job-retry", "job-event"),
    *("job-waits", "job-file", "step-resolve", "step-retry"),
    *("wait-expire", "wait-extend", "wait-resend", "wait-reassign", "wait-event"),
    *("workflows", "workflow", "workflow-versions", "workflow-test"),
    *("editor-test", "editor-run"),
    *("storage", "stored-value"),
    *("workflow-triggers", "workflow-run"),
    *("workflow-drain", "workflow-disable", "workflow-enable"),
    *("workflow-pause", "workflow-resume"),
    *("groups", "delegations"),
    *("notifications", "deliveries", "deliveries-resend", "delivery-resend"),
    *("settings", "keys", "domains", "connections", "look", "budget", "changes"),
}
SUPERUSERS_ONLY = {"member-add", "budget-change"}
# Django's pages that are about the visitor alone.
PERSONAL = {"index", "login", "password_change", "password_change_done", "jsi18n"}

# In every text that a user can choose. No page of another workspace holds the word.
MARKUP = "<x-private a='\"'>"


class Furnished:
    """A workspace with something on every page, and a form that any page would accept."""

    def __init__(self, world):
        self.workspace = workspace = world.workspace
        approvers = ["ann@example.com", "bob@example.com"]
        refund = REFUND | {"customer": MARKUP, "approvers": approvers, "quorum": 2}
        file = FileStore(workspace.id, "test").save(File(b"x", "offer.pdf"), actor="")
        refund["offer"] = file
        named = ORDER.replace("Order refund", MARKUP)
        order = world.start(named, refund, session=MARKUP, mode="test", actor=MARKUP)
        links_for("ann@example.com")[0].press(comment=MARKUP)
        alerts = parse_subscription(["job.failed"], email="ops@example.com")
        subscription = put_subscription(workspace, "live", "x-private", alerts).subscription
        failed = world.start(BROKEN, {"why": MARKUP}, session=MARKUP)
        payment = world.start(PAYMENT, {"invoice": MARKUP}, mode="test")
        save_connection(workspace, "live", "crm", "http", {"baseUrl": "https://crm.example"})
        put_group(workspace, "live", "finance", approvers)
        ends = timezone.now() + timedelta(days=7)
        away = set_delegation(workspace, "live", "kim@example.com", "ann@example.com", ends=ends)
        self.jobs = [order, failed, payment]
        world.start(COUNT, {"key": MARKUP})
        world.save(flow({"id": "night", "cron": "0 0 * * *"}, slug="nightly"))
        bulk = BulkAction.objects.create(
            workspace=workspace,
            kind="retry",
            actor=MARKUP,
            shown_at=timezone.now(),
            created_at=timezone.now(),
            due_at=ends,
            total=2,
            counts={"refused": 1},
        )
        bulk.items.create(job=failed.job, outcome="refused", reason=MARKUP)
        self.values = {
            "action_id": bulk.id,
            "value_id": StoredValue.objects.get().id,
            "job_id": order.id,
            "job-retry:job_id": failed.id,
            "job-file:id": file["file"],
            "step_id": order.step("approval").id,
            "wait_id": CommWaitPool.objects.get(job_id=order.id).id,
            "wait-event:wait_id": CommWaitPool.objects.get(job_id=payment.id).id,
            "deliveries:id": subscription.id,
            "delivery:id": subscription.id,
            "subscription:id": subscription.id,
            "delivery_id": Delivery.objects.get().id,
            "slug": "order",
            "workflow-run:slug": "nightly",
            "workflow-run:name": "night",
            "member:number": add_member(workspace, "ann@example.com").id,
            "invitation:id": invite(workspace, "invited@example.org").id,
            "group:number": get_group(workspace, "live", "finance").id,
            "delegation:number": away.id,
            "key:number": workspace.keys.all()[0].id,
            "domain:number": add_domain(workspace, "example.net")[0].id,
            "mode": "live",
            "name": "crm",
            "kind": "http",
        }
        self.form = {
            "source": ORDER + "#",
            "base": 1,
            "email": "new@example.org",
            "role": "owner",
            "mode": "live",
            "name": "example.org",
            "budget": 5,
            "settings.baseUrl": "https://a.example",
            "jobs": f"{order.id} {failed.id}",
            "when": "P1D",
            "absent": "bob@example.com",
            "to": "bob@example.com",
            "event": "paid",
            "correlation_id": "7",
        }

    def addresses(self, workspace):
        """Of each console page by its name, with this workspace's rows under `workspace`."""
        for name, parameters in admin_routes():
            if page := re.fullmatch("ezflow-(.*)", name):
                values = {each: self._value(page[1], each) for each in parameters - {"workspace"}}
                yield page[1], reverse(f"admin:{name}", kwargs={"workspace": workspace, **values})

    def _value(self, page, parameter):
        keys = (f"{page}:{parameter}", f"{page.split('-')[0]}:{parameter}")
        return self.values[next((key for key in keys if key in self.values), parameter)]


def admin_routes(resolver=None):
    """The name and the parameters of each."""
    for entry in (resolver or get_resolver().namespace_dict["admin"][1]).url_patterns:
        if isinstance(entry, URLResolver):
            yield from admin_routes(entry)
        elif entry.name:
            yield entry.name, set(entry.pattern.regex.groupindex)


def everything():
    ours = [model for model in apps.get_models() if model._meta.app_label != "sessions"]
    return {model: list(model.objects.order_by("pk").values()) for model in ours}


@pytest.fixture
def acme(world):
    return Furnished(world)


@pytest.fixture
def rival(db):
    return create_workspace("rival")


@pytest.mark.parametrize("role", ["owner", "operator", "approver", "outsider"])
def test_each_role_reaches_its_own_pages_and_changes_nothing_elsewhere(acme, rival, role):
    if role == "outsider":
        client = signed_in(rival, "owner")
        add_member(acme.workspace, "owner@rival.example", "approver")
    else:
        client = signed_in(acme.workspace, role)
    pages = dict(acme.addresses("default"))
    allowed = {"owner": set(pages) - SUPERUSERS_ONLY, "operator": OPEN_TO_OPERATORS}.get(role, ())
    refusal = {"approver": 302, "outsider": 404}.get(role, 403)
    assert set(pages) > OPEN_TO_OPERATORS | SUPERUSERS_ONLY
    before = everything()
    for name, address in pages.items():
        answers = [client.get(address, {"all": "on"})]
        if name not in allowed:
            answers.append(client.post(address, acme.form))
            assert not any("private" in answer.text for answer in answers), name
        statuses = {answer.status_code for answer in answers} - {405}
        assert statuses <= {200} if name in allowed else statuses == {refusal}, name
    assert everything() == before


def test_an_owner_reaches_no_row_of_another_workspace_from_their_own(acme, rival):
    client = signed_in(rival, "owner")
    job = acme.jobs[0].job
    clues = [job.id, job.tracking_id, acme.values["wait_id"], "bob@example.com", "x-priv"]
    queries = [
        {"job": job.id},
        {"all": "on"},
        {"mode": "test"},
        {"action": acme.values["action_id"]},
    ]
    queries += [{"q": clue} for clue in clues]
    pages, before = dict(acme.addresses("rival")), everything()
    for name in (
        "overview",
        "jobs",
        "jobs-cancel",
        "jobs-retry",
        "workflows",
        "waits",
        "bulk-actions",
    ):
        for query in queries:
            assert "private" not in client.get(pages[name], query, follow=True).text, name
    assert client.get(pages["jobs"], {"workflow": "order"}).status_code == 400
    for name in ("jobs-cancel", "jobs-retry"):
        assert "no Job matches" in client.post(pages[name], acme.form).text
    with_rows = {n.removeprefix("ezflow-") for n, p in admin_routes() if p - {"workspace", "kind"}}
    # Checking a definition's text looks up nothing by the slug in its address.
    for name in with_rows.intersection(pages) - {"workflow-check"}:
        answers = [client.get(pages[name]), client.post(pages[name], acme.form)]
        assert {answer.status_code for answer in answers} - {405} == {404}, name
    assert everything() == before


@pytest.mark.parametrize("role", ["owner", "operator", "approver"])
def test_djangos_own_pages_show_a_member_nothing(acme, admin_user, role):
    client = signed_in(acme.workspace, role)
    client.get(reverse("admin:index"), follow=True)
    values = {"app_label": "auth", "content_type_id": 1, "object_id": admin_user.id}
    values["id"] = Group.objects.create(id=admin_user.id, name="staff").id
    lookups = [
        {"app_label": model._meta.app_label, "model_name": model._meta.model_name, "field_name": f}
        for model in apps.get_models()
        for f in (field.name for field in model._meta.fields if field.is_relation)
    ]
    before = everything()
    for name, parameters in admin_routes():
        if name.startswith("ezflow") or name in {*PERSONAL, "logout"}:
            continue
        address = reverse(f"admin:{name}", kwargs={each: values[each] for each in parameters})
        answers = [client.get(address, q) for q in (lookups if name == "autocomplete" else [{}])]
        answers.append(client.post(address, {"action": "delete_selected", "post": "yes"}))
        refusals = {302} if role == "approver" else {403, 404, 405}
        assert {answer.status_code for answer in answers} <= refusals, name
    assert everything() == before


def test_not_even_a_superuser_has_a_form_for_the_engines_rows():
    assert {model for model in apps.get_models() if admin.site.is_registered(model)} == {
        Console,
        Group,
        User,
    }
    assert [name for name, _ in admin_routes() if name.startswith("ezflow_")] == [
        "ezflow_console_changelist"
    ]


def test_markup_stays_text_on_every_page(acme):
    client, pages = signed_in(acme.workspace, "owner"), dict(acme.addresses("default"))
    others = [pages["job"].replace(str(acme.jobs[0].id), str(run.id)) for run in acme.jobs[1:]]
    query = {"q": MARKUP, "all": "on", "mode": "test"}
    shown = {
        address: client.get(address, query, follow=True).getvalue().decode()
        for address in [*pages.values(), *others]
    }
    shown["node"] = client.get(pages["job"], {"node": MARKUP}).text
    assert [address for address, text in shown.items() if "<x-private" in text] == []
    for address in (*map(pages.get, ("overview", "jobs", "job", "job-history")), *others, "node"):
        assert "&lt;x-private" in shown[address]


def test_an_action_needs_its_csrf_token(acme):
    client = signed_in(acme.workspace, "owner")
    client.handler.enforce_csrf_checks = True
    answers = [client.post(address, acme.form) for _, address in acme.addresses("default")]
    assert {answer.status_code for answer in answers} == {403}


staff_site = admin.AdminSite(name="staff")
staff_site.register(Console, ConsoleAdmin)
urlpatterns = [path("office/staff/", staff_site.urls), path("flows/", include("ezflow.urls"))]


def test_it_works_on_a_hosts_own_site_and_leaves_that_as_it_was(acme, admin_client, settings):
    settings.ROOT_URLCONF = __name__
    index = admin_client.get("/office/staff/").text
    assert 'href="/office/staff/ezflow/console/"' in index
    assert "console.css" not in index
    page = admin_client.get(f"/office/staff/ezflow/console/default/jobs/{acme.jobs[0].id}/").text
    links = re.findall(r'(?:href|action|src)="(/[^"]*)"', page)
    assert {link.split("/")[1] for link in links} == {"office", "flows", "static"}
