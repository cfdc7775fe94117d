from collections.abc import Iterator

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.utils.crypto import salted_hmac
from django.views.decorators.debug import sensitive_variables

from ezflow.console.confirming import confirm
from ezflow.console.settings.connection_form import ConnectionForm
from ezflow.console.settings.pages import render_tab
from ezflow.console.shell import Visit
from ezflow.templatetags.ezflow_console import exact
from workflows.api.webhook_log import KEPT_PER_CAUSE
from workflows.catalog.version_use import subscriptions_using, versions_using
from workflows.definition.values import to_json
from workflows.errors import ConflictError, EzFlowError, NotFoundError
from workflows.workspaces.connection_kinds import Preset, connection_kinds
from workflows.workspaces.connections import (
    delete_connection,
    get_connection,
    save_connection,
    usable_kind,
    webhook_url,
)
from workflows.workspaces.models import Connection, Mode

_CHANGED = (
    "Nothing was saved, because this connection changed after you opened it. "
    "These are its settings now. Make your change again."
)


def connections(visit: Visit) -> HttpResponse:
    rows = list(visit.workspace.connections.defer("sealed_settings").order_by("name"))
    by_mode = {mode: [row for row in rows if row.mode == mode] for mode in Mode.values}
    known = sorted(connection_kinds().items())
    kinds = [(name, kind.presets) for name, kind in known if not kind.unavailable()]
    return render_tab(visit, "connections", "connections.html", by_mode=by_mode, kinds=kinds)


def create(visit: Visit, kind: str) -> HttpResponse:
    if kind not in connection_kinds():
        raise NotFoundError("kind_not_found", f"There is no connection kind {kind[:80]!r}.")
    return _form_page(visit, kind, None)


def edit(visit: Visit, mode: str, name: str) -> HttpResponse:
    if visit.request.method != "POST":
        connection = get_connection(visit.workspace.id, mode, name)
        return _form_page(visit, connection.kind, connection)
    with transaction.atomic():
        # Locked until it is saved, so that no change slips in after the comparison.
        id = get_connection(visit.workspace.id, mode, name).id
        Connection.objects.select_for_update(no_key=True).filter(id=id).first()
        connection = get_connection(visit.workspace.id, mode, name)
        return _form_page(visit, connection.kind, connection)


@sensitive_variables()
def _revision(connection: Connection) -> str:
    """Hash the connection, to detect a change. The hash is keyed, since settings hold secrets."""
    state = to_json(
        [connection.public_id, connection.kind, connection.raw_settings, connection.rate]
    )
    return salted_hmac("ezflow.connection", state, algorithm="sha256").hexdigest()


@sensitive_variables()
def _form_page(visit: Visit, kind: str, connection: Connection | None) -> HttpResponse:
    request = visit.request
    # What Django's decorator sets, so that an error report leaves the form out.
    request.sensitive_post_parameters = "__ALL__"  # type: ignore[attr-defined]
    revision = _revision(connection) if connection else ""
    is_stale = request.POST.get("revision", revision) != revision
    # What a stale form holds is not shown again: saving it would undo the other change.
    posted = request.method == "POST" and not is_stale
    presets = usable_kind(kind).presets
    preset = _preset_of(connection) if connection else presets.get(request.GET.get("preset", ""))
    form = ConnectionForm(usable_kind(kind), connection, request.POST if posted else None, preset)
    if form.is_valid():
        try:
            return _save(visit, kind, connection, form)
        except EzFlowError as error:
            form.show_error(error)
    if posted:
        form.ask_for_secrets_again()
    context = {
        "title": connection.name if connection else f"New {kind} connection",
        "connection": connection,
        "webhook_url": connection and webhook_url(connection),
        "form": form,
        "revision": revision,
        "conflict": is_stale and _CHANGED,
        "about": usable_kind(kind).__doc__,
        "presets": presets,
        "preset": preset,
        "requests": connection and connection.requests.order_by("-id"),
        "kept_per_cause": KEPT_PER_CAUSE,
    }
    status = 409 if is_stale else 400 if posted else 200
    return visit.render("settings/connection.html", context, status)


@sensitive_variables()
def _preset_of(connection: Connection) -> Preset | None:
    """Find the preset whose settings a connection still has, so its instructions still hold."""
    stored = connection.raw_settings.items()
    presets = usable_kind(connection.kind).presets.values()
    return next((each for each in presets if each.settings.items() <= stored), None)


@transaction.atomic
def _save(visit: Visit, kind: str, old: Connection | None, form: ConnectionForm) -> HttpResponse:
    typed = form.cleaned_data
    mode, name = (old.mode, old.name) if old else (typed["mode"], typed["name"])
    saved, created = save_connection(visit.workspace, mode, name, kind, form.settings, form.rate)
    if not (old or created):
        raise ConflictError("connection_exists", f"There is already a {mode} connection {name!r}.")
    changed = ", ".join(form.changed_settings) or "nothing"
    sentence = f"Created {kind} connection {name} in {mode} mode."
    if not created:
        sentence = f"Changed {changed} of connection {name} in {mode} mode."
    messages.success(visit.request, sentence)
    if created and webhook_url(saved):
        return redirect(visit.url("connection", mode, name))
    return redirect(visit.url("connections"))


def _users(connection: Connection) -> Iterator[str]:
    """Name what uses a connection. With counts of Jobs, a busy one could never be confirmed."""
    for use in versions_using(connection):
        notes = [f"version {use.version}", f"node{pluralize(use.nodes)} {', '.join(use.nodes)}"]
        notes += ["with Jobs that may yet run"] if use.jobs else []
        notes += [] if use.is_certain else ["if its template names it"]
        yield f"workflow {use.workflow} ({', '.join(notes)})"
    yield from (f"subscription {name}" for name in subscriptions_using(connection))


def delete(visit: Visit, mode: str, name: str) -> HttpResponse:
    connection = get_connection(visit.workspace.id, mode, name)

    def erase(_: object) -> str:
        delete_connection(visit.workspace.id, mode, name)
        return f"Deleted {connection.kind} connection {name} in {mode} mode."

    return confirm(
        visit,
        title=f"Delete {name}?",
        consequence="Steps that use it will fail, in unfinished Jobs too. Its secrets are erased, "
        "and its webhook URL, if it has one, stops working for good.",
        facts={
            "Kind": connection.kind,
            "Mode": mode,
            "Last saved": exact(connection.updated_at),
            "Used by": "; ".join(_users(connection)) or "No workflow or subscription",
        },
        button="Delete connection",
        back=visit.url("connections"),
        act=erase,
        danger=True,
    )
