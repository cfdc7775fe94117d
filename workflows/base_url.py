"""The installation's public address. Every link is built from it, never from a Host header."""

from django.conf import settings
from django.urls import get_script_prefix, reverse


def public_url(path: str = "") -> str:
    """Build an absolute URL. `path`, if there is one, begins with a slash."""
    return f"{settings.EZFLOW_BASE_URL.rstrip('/')}{path}"


def page_url(name: str, *args: object) -> str:
    """Build the absolute URL of a named page, which may be outside `ezflow.urls`, as the admin is.

    The base URL already ends with the prefix under which a project includes those URLs.
    """
    prefix = _path_in_project("ezflow-link", "").removesuffix("/r/")
    return public_url().removesuffix(prefix) + _path_in_project(name, *args)


def _path_in_project(name: str, *args: object) -> str:
    return f"/{reverse(name, args=args).removeprefix(get_script_prefix())}"
