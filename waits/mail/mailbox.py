"""The local mailbox, which stands in for the recipients' mail where no mail server is set."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone
from django.views.decorators.http import require_safe

from waits.models import MailboxMessage
from waits.pages import PRIVATE_HEADERS, render_page
from workflows.errors import EzFlowError, UnreadableError

_PAGE_SIZE = 25
_REFRESH_SECONDS = 5
# Links work, and nothing else: no script, no form, and an origin that has no session.
_SANDBOX = "allow-top-navigation-by-user-activation allow-popups allow-popups-to-escape-sandbox"


def put_in_mailbox(job_id: UUID, to: str, message: bytes) -> None:
    kept = MailboxMessage(job_id=job_id, address=to, received_at=timezone.now())
    kept.source = message.decode("ascii")
    kept.save()


def for_the_operator(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Whoever reads the mailbox can answer for anyone, in every workspace."""

    @wraps(view)
    def guarded(request: HttpRequest, **arguments: Any) -> HttpResponse:
        if not settings.EZFLOW_MAILBOX:
            raise Http404
        if not request.user.is_authenticated:
            return redirect_to_login(request.get_full_path())
        if not getattr(request.user, "is_superuser", False):
            raise PermissionDenied
        try:
            return view(request, **arguments)
        except EzFlowError as error:
            context = {"problem": {"detail": error.message}}
            return render_page("ezflow/links/trouble.html", context, error.status, request)

    return guarded


@require_safe
@for_the_operator
def list_messages(request: HttpRequest) -> HttpResponse:
    newest_first = MailboxMessage.objects.order_by("-id")
    page = Paginator(newest_first, _PAGE_SIZE).get_page(request.GET.get("page"))
    # Naming a page holds it still.
    live = "page" not in request.GET
    rows = [(message, _subject(message)) for message in page]
    context = {"page": page, "rows": rows, "live": live}
    response = render_page("ezflow/mailbox/list.html", context, request=request)
    if live:
        response["Refresh"] = _REFRESH_SECONDS
    return response


def _subject(message: MailboxMessage) -> str:
    try:
        return str(message.mime["Subject"])
    except UnreadableError:
        return "(can't be decrypted)"


@require_safe
@for_the_operator
def show_message(request: HttpRequest, id: int) -> HttpResponse:
    message = get_object_or_404(MailboxMessage, id=id)
    context = {
        "mail": message,
        "subject": message.mime["Subject"],
        "sender": message.mime["From"],
        "text": message.body("plain"),
        "has_html": bool(message.body("html")),
        "sandbox": _SANDBOX,
        "takes_replies": "Reply-To" in message.mime,
        "replied": "replied" in request.GET,
    }
    return render_page("ezflow/mailbox/message.html", context, request=request)


@require_safe
@for_the_operator
def show_html(request: HttpRequest, id: int) -> HttpResponse:
    html = get_object_or_404(MailboxMessage, id=id).body("html")
    base = urlsplit(settings.EZFLOW_BASE_URL)
    policy = (
        f"sandbox {_SANDBOX}; default-src 'none'; style-src 'unsafe-inline'; "
        f"img-src data: {base.scheme}://{base.netloc}; frame-ancestors 'self'"
    )
    headers = {"Content-Security-Policy": policy, "X-Frame-Options": "SAMEORIGIN"}
    # A link's page can't be framed, so links open in place of the mailbox.
    return HttpResponse(f'{html}<base target="_top">', headers=PRIVATE_HEADERS | headers)
