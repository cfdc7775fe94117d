"""`/membership/`: an account proves that a member's mailbox is its own, and is tied to the member.

The proof is a mailed link that works only for the account that asked for it. So someone who
signed up under another person's address gains nothing, even if that person opens the link.
"""

import shlex
from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any

from django.conf import settings
from django.core import signing
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from ezflow.accounts.mail import MailError, send_account_mail
from waits.channels.email.compose import Mail
from waits.web.pages import render_page
from waits.web.signed_in import signed_in_page
from workflows.base_url import public_url
from workflows.db import clock
from workflows.errors import ConflictError, EzFlowError, NotFoundError
from workflows.ids import new_id
from workflows.translation import gettext, join
from workflows.workspaces.actors import Route, acting_as
from workflows.workspaces.change_log import log_change
from workflows.workspaces.host_project import command_line
from workflows.workspaces.look import Look
from workflows.workspaces.members import find_account, tie_account, unconfirmed_memberships
from workflows.workspaces.models import Change, Member

_LINK_LIFETIME = timedelta(days=1)
_TIME_BETWEEN_MAILS = timedelta(hours=1)

_View = Callable[..., HttpResponse]


def how_to_get_an_account(member: Member) -> str:
    """Tell the operator why a member is tied to no account, and what to do about it."""
    address = shlex.quote(member.email)
    command = command_line(f"workspace add-member {member.workspace} {address} --user LOGIN")
    if find_account(member.email) is None:
        return f"They get mail, but can't sign in until you make an account and run {command}."
    return (
        "An account claims this address, but is not staff, so it is not tied to the member yet. "
        f"They can confirm the address at {public_url('/membership/')}, or you can run {command}."
    )


def how_to_log_in_first() -> str:
    """Tell the operator of a standalone installation how a member with no password gets in."""
    if settings.EZFLOW_PASSWORD_LOGIN:
        return f"They have no password yet, and choose one at {public_url('/password/reset/')}."
    return f"They log in with single sign-on, at {public_url('/login/')}."


def _membership_page(view: _View) -> _View:
    @signed_in_page
    @wraps(view)
    def guarded(request: HttpRequest, **arguments: Any) -> HttpResponse:
        try:
            with acting_as(request.user.get_username(), Route.CONSOLE):
                return view(request, **arguments)
        except EzFlowError as error:
            return _show(request, {"problem": error.message}, error.status)

    return guarded


@_membership_page
def memberships(request: HttpRequest) -> HttpResponse:
    """List the memberships that the account could confirm. A POST mails a link for each."""
    members = list(unconfirmed_memberships(request.user).select_related("workspace"))
    if request.method != "POST":
        look = Look.of(members[0].workspace) if members else None
        sent = all(map(_was_just_mailed, members))
        return _show(request, {"members": members, "sent": sent, "look": look})
    for member in members:
        if not _was_just_mailed(member):
            _mail_link(member, request.user)
    return redirect("ezflow-membership")


@_membership_page
def confirm(request: HttpRequest, token: str) -> HttpResponse:
    """Show the page of a mailed link. A POST ties the account to the member."""
    with transaction.atomic():
        member = _member_of(token, request.user)
        if member.user_id is None and request.method != "POST":
            return _show(request, {"confirming": member, "look": Look.of(member.workspace)})
        tie_account(member, request.user)
    return redirect("ezflow-inbox")


def _signer(user: Any) -> signing.TimestampSigner:
    return signing.TimestampSigner(salt=f"ezflow.membership.{user.pk}")


def _member_of(token: str, user: Any) -> Member:
    try:
        member_id = _signer(user).unsign(token, max_age=_LINK_LIFETIME)
    except signing.BadSignature:
        member = None
    else:
        member = Member.objects.select_for_update().filter(id=int(member_id)).first()
    if member is None or member.user_id not in (None, user.pk):
        message = gettext(
            "This link has expired, or was asked for by another account. Nothing was changed."
        )
        raise NotFoundError("not_found", message)
    return member


def _log_entry(member: Member) -> str:
    return f"Mailed {member} a link to confirm their address."


def _was_just_mailed(member: Member) -> bool:
    since = clock.now() - _TIME_BETWEEN_MAILS
    recent = Change.objects.filter(workspace_id=member.workspace_id, at__gt=since)
    return recent.filter(description=_log_entry(member)).exists()


def _mail_link(member: Member, user: Any) -> None:
    link = public_url(f"/membership/{_signer(user).sign(str(member.id))}/")
    look = Look.of(member.workspace)
    subject = look.translate(gettext("Confirm your address"))
    text = look.render("ezflow/membership.txt", {"member": member, "link": link})
    advice = gettext("Ask the installation's operator to tie your account with `--user`.")
    try:
        send_account_mail(Mail(member.email, subject, text, "", new_id().hex, look=look))
    except MailError as error:
        cause = gettext("The mail could not be sent. Try again later.")
        if error.code == "no_mail_server":
            cause = gettext("This service has no mail server.")
        raise ConflictError(error.code, join([cause, advice])) from None
    log_change(member.workspace_id, _log_entry(member))


def _show(request: HttpRequest, context: dict[str, Any], status: int = 200) -> HttpResponse:
    return render_page("ezflow/membership.html", context | {"user": request.user}, status, request)
