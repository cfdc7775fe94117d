"""Single sign-on, in a standalone installation.

The first login ties the provider's subject to an account, by a verified address. From then on
only the subject counts, so an address that is given to someone else opens no account.
"""

from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.db import IntegrityError, transaction
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse
from django.utils.http import urlencode
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from ezflow.accounts.backends import SINGLE_SIGN_ON
from ezflow.accounts.invitation_pages import page_of
from ezflow.accounts.invitations import status_of
from ezflow.accounts.login import next_url
from ezflow.accounts.lookup import accounts_known_as, find_login
from ezflow.accounts.sessions import end_sessions
from waits.web.pages import look_of_request, render_notice
from workflows.errors import EzFlowError, ForbiddenError, InvalidError, NotFoundError
from workflows.translation import gettext
from workflows.workspaces.actors import Route, acting_as
from workflows.workspaces.change_log import log_change
from workflows.workspaces.members import clean_address, new_account, tie_account
from workflows.workspaces.models import Identity, Invitation, Member

_NEXT = "ezflow.sso.next"


@require_GET
@never_cache
def begin(request: HttpRequest) -> HttpResponse:
    if not settings.EZFLOW_OIDC_ISSUER:
        raise Http404
    from ezflow.accounts import oidc

    request.session[_NEXT] = next_url(request)
    try:
        return oidc.redirect_to_provider(request)
    except oidc.ProviderError:
        why = gettext("The single sign-on provider can't be used at the moment.")
        return _refusal(request, why, HTTPStatus.BAD_GATEWAY)


@require_GET
@never_cache
def callback(request: HttpRequest) -> HttpResponse:
    if not settings.EZFLOW_OIDC_ISSUER:
        raise Http404
    from ezflow.accounts import oidc

    after = request.session.get(_NEXT, "")
    try:
        user = _account_for(*oidc.identify(request), after)
    except (oidc.ProviderError, IntegrityError):
        why = gettext("The login was cancelled, has expired, or was not accepted.")
        return _refusal(request, why, HTTPStatus.BAD_REQUEST)
    except EzFlowError as error:
        return _refusal(request, error.message, error.status)
    # A new session, since tying the account may have deleted this one.
    request.session.flush()
    auth.login(request, user, SINGLE_SIGN_ON)
    return HttpResponseRedirect(after or reverse("home"))


@transaction.atomic
def _account_for(subject: str, verified_address: str, after: str) -> Any:
    known = Identity.objects.filter(issuer=settings.EZFLOW_OIDC_ISSUER, subject=subject).first()
    user = known.user if known else _tie(subject, verified_address, after)
    if not user.is_active:
        raise ForbiddenError("inactive", gettext("Your account has been deactivated."))
    return user


def _tie(subject: str, verified_address: str, after: str) -> Any:
    """Tie a subject to the account of a member, a superuser, or someone accepting an invitation."""
    try:
        address = clean_address(verified_address)
    except InvalidError:
        why = gettext("Your provider has not confirmed your email address.")
        raise ForbiddenError("address_not_verified", why) from None
    has_account = accounts_known_as(address).exists()
    user = find_login(address) if has_account else new_account(address)
    if user is None or not _is_expected(user, address, after):
        why = gettext(
            "%(address)s is not a member. If you were invited, use the link in the invitation.",
            address=address,
        )
        raise ForbiddenError("not_a_member", why)
    if not has_account:
        user.save()
    _, is_new = Identity.objects.get_or_create(
        user=user, issuer=settings.EZFLOW_OIDC_ISSUER, defaults={"subject": subject}
    )
    if not is_new:
        why = gettext(
            "The account of %(address)s is tied to another login at your provider. "
            "Ask whoever runs this service to reset it.",
            address=address,
        )
        raise ForbiddenError("tied_to_another", why)
    if Identity.objects.filter(user=user).exclude(issuer=settings.EZFLOW_OIDC_ISSUER).exists():
        # Or those from the earlier provider would work again.
        end_sessions(user, SINGLE_SIGN_ON)
    with acting_as(address, Route.INBOX):
        for member in Member.objects.filter(user=None, email=address):
            tie_account(member, user)
        for member in Member.objects.filter(user=user):
            log_change(member.workspace_id, f"Tied {member} to their single sign-on.")
    return user


def _is_expected(user: Any, address: str, after: str) -> bool:
    if user.is_superuser or (user.pk and Member.objects.filter(user=user).exists()):
        return True
    invitations = Invitation.objects.filter(email=address)
    is_invited = any(page_of(it) == after and status_of(it) == "open" for it in invitations)
    return is_invited or Member.objects.filter(user=None, email=address).exists()


@transaction.atomic
def untie(name: str) -> Any:
    """Forget an account's subject and end its single sign-on sessions. The next login ties anew."""
    user = find_login(name)
    if user is None or not Identity.objects.filter(user=user).delete()[0]:
        raise NotFoundError("not_tied", f"No account of {name!r} is tied to single sign-on.")
    end_sessions(user, SINGLE_SIGN_ON)
    for member in Member.objects.filter(user=user):
        log_change(member.workspace_id, f"Untied {member} from their single sign-on.")
    return user


def _refusal(request: HttpRequest, why: str, status: int) -> HttpResponse:
    after = request.session.get(_NEXT)
    login_url = reverse("login") + (f"?{urlencode({'next': after})}" if after else "")
    links: dict[str, str] = {gettext("Back to the login"): login_url}
    if request.user.is_authenticated:
        # Such as after the browser's Back button, which sends the used code again.
        links = {gettext("Continue"): reverse("home")} | links
    title = gettext("Single sign-on did not log you in")
    return render_notice(request, title, why, status, links, look_of_request(request))
