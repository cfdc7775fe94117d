from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.utils.http import parse_header_parameters

import ezflow.celery  # noqa: F401 (chooses the settings, and the broker that nudges go to)

_django = get_wsgi_application()


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    try:
        parse_header_parameters(environ.get("CONTENT_TYPE", ""))
    except (ValueError, LookupError):
        # Django would raise while it builds the request, before any handler could answer.
        start_response("400 Bad Request", [("Content-Type", "text/plain")])
        return [b"The Content-Type header has a parameter that can't be read.\n"]
    # Some proxies remove EZFLOW_BASE_URL's path and some pass it on.
    prefix = settings.FORCE_SCRIPT_NAME
    if prefix and f"{environ['PATH_INFO']}/".startswith(f"{prefix}/"):
        environ["PATH_INFO"] = environ["PATH_INFO"].removeprefix(prefix)
    return _django(environ, start_response)
