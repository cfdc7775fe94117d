"""What every page needs that is for a signed-in person, and is outside the console."""

from collections.abc import Callable

from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.http import HttpResponse
from django.views.decorators.csrf import csrf_protect
from django.views.decorators.http import require_http_methods

from waits.web.acts_once import acts_once
from waits.web.kept_forms import keeps_what_was_typed
from waits.web.zones import in_viewers_zone


def signed_in_page(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Requires a login and a CSRF token, and makes the view's forms act once."""
    guarded = keeps_what_was_typed(login_required(csrf_protect(acts_once(in_viewers_zone(view)))))
    # What the page acknowledges must be committed, whatever the host's ATOMIC_REQUESTS says.
    return transaction.non_atomic_requests(require_http_methods(["GET", "HEAD", "POST"])(guarded))
