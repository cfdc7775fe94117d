"""What every page shares: who is looking, at which workspace, and whether they may."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.conf import settings
from django.contrib.admin import AdminSite
from django.core import paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import URLPattern, path, reverse
from django.utils import timezone, translation
from django.views.decorators.http import require_http_methods

from waits.web.acts_once import acts_once
from waits.web.kept_forms import keeps_what_was_typed
from waits.web.zones import in_viewers_zone
from workflows.errors import EzFlowError, ForbiddenError, NotFoundError
from workflows.models.pauses import why_all_paused
from workflows.workspaces.access import ADMIN_ROLES, workspaces_of
from workflows.workspaces.actors import Route, acting_as
from workflows.workspaces.models import Role, Workspace

OWNERS = (Role.OWNER,)
READ = ("GET", "HEAD")
READ_AND_POST = (*READ, "POST")


class Section(NamedTuple):
    """An entry of the navigation. `page` is also the id of its icon in `icons.svg`."""

    page: str
    label: str


@dataclass(frozen=True)
class Visit:
    """One request for a page of one workspace. A template knows it as `visit`."""

    request: HttpRequest
    site: AdminSite
    workspace: Workspace
    role: str
    # Who did it, as history and versions record it.
    actor: str
    section: Section
    sections: Collection[Section]

    @property
    def is_owner(self) -> bool:
        return self.role == Role.OWNER

    def url(self, page: str, *args: object) -> str:
        args = (self.workspace.slug, *args)
        return reverse(f"admin:ezflow-{page}", args=args, current_app=self.site.name)

    def paginate(self, rows: QuerySet[Any], size: int = 50) -> paginator.Page[Any]:
        """Return the page that `?page=` asks for. It counts all rows, so don't use it for Jobs."""
        return paginator.Paginator(rows, size).get_page(self.request.GET.get("page"))

    def render(self, template: str, context: Mapping[str, Any], status: int = 200) -> HttpResponse:
        """Render a template under `ezflow/console/`, with the navigation's context."""
        shown = {
            "visit": self,
            "workspaces": workspaces_of(self.request.user).order_by("slug"),
            "zone": timezone.get_current_timezone_name(),
            "all_paused": why_all_paused(),
            "has_mailbox": getattr(settings, "EZFLOW_MAILBOX", False),
            **context,
        }
        return _render(self.request, self.site, template, shown, status)


class Page(NamedTuple):
    """`view(visit, **arguments of the route)` answers under `<workspace>/<route>`.

    An `EzFlowError` that it raises becomes a page with that error's message and status.
    Its forms act once: see `waits.web.acts_once`.
    """

    route: str
    view: Callable[..., HttpResponse]
    name: str
    methods: Collection[str] = READ
    roles: Collection[str] = ADMIN_ROLES


def mount(site: AdminSite, pages: Mapping[Section, Collection[Page]]) -> list[URLPattern]:
    def guarded(page: Page, section: Section) -> Callable[..., HttpResponse]:
        @require_http_methods(list(page.methods))
        @in_viewers_zone
        def view(request: HttpRequest, workspace: str, **arguments: Any) -> HttpResponse:
            found = workspaces_of(request.user).filter(slug=workspace).first()
            if found is None:
                return _not_found(request, site, f"There is no workspace {workspace[:80]!r}.")
            role, actor = _role_and_actor(request.user, found)
            visit = Visit(request, site, found, role, actor, section, pages)
            # The console is English, so Django's form errors and numbers must be too.
            with translation.override(None):
                return _serve(page, visit, arguments)

        return view

    def home(request: HttpRequest) -> HttpResponse:
        first = workspaces_of(request.user).order_by("id").first()
        if first is None:
            hint = "The installation's operator makes one with: ezflow workspace create SLUG"
            return _not_found(request, site, f"You own or operate no workspace yet. {hint}")
        return redirect(reverse("admin:ezflow-overview", args=[first.slug], current_app=site.name))

    return [
        # Under the name that the admin's index links to.
        path("", site.admin_view(home), name="ezflow_console_changelist"),
        *(
            path(
                f"<slug:workspace>/{page.route}",
                keeps_what_was_typed(site.admin_view(acts_once(guarded(page, section)))),
                name=f"ezflow-{page.name}",
            )
            for section, members in pages.items()
            for page in members
        ),
    ]


def _role_and_actor(user: Any, workspace: Workspace) -> tuple[str, str]:
    member = workspace.members.filter(user=user).first()
    actor = member.email if member else user.get_username()
    if member is None or getattr(user, "is_superuser", False):
        return Role.OWNER, actor
    return member.role, actor


def _serve(page: Page, visit: Visit, arguments: Mapping[str, Any]) -> HttpResponse:
    try:
        if visit.role not in page.roles:
            raise ForbiddenError("owners_only", f"Only an owner of {visit.workspace} may do this.")
        with acting_as(visit.actor, Route.CONSOLE):  # For the log of changes.
            return page.view(visit, **arguments)
    except EzFlowError as error:
        title = "Not found" if isinstance(error, NotFoundError) else "That can't be done"
        return visit.render("error.html", {"title": title, "why": error.message}, error.status)


def _not_found(request: HttpRequest, site: AdminSite, why: str) -> HttpResponse:
    return _render(request, site, "error.html", {"title": "Not found", "why": why}, 404)


def _render(
    request: HttpRequest, site: AdminSite, template: str, context: Mapping[str, Any], status: int
) -> HttpResponse:
    request.current_app = site.name
    return render(request, f"ezflow/console/{template}", context, status=status)
