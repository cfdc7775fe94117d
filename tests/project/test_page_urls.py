"""Mails link to the inbox and the console, wherever a project has put them."""

import pytest
from django.contrib import admin
from django.test.utils import override_script_prefix
from django.urls import include, path

from workflows.base_url import page_url

urlpatterns = [path("backoffice/", admin.site.urls), path("flows/", include("ezflow.urls"))]


@pytest.mark.urls(__name__)
@pytest.mark.parametrize(("root", "script_prefix"), [("", "/"), ("/app", "/"), ("/app", "/app/")])
def test_no_prefix_is_doubled_or_added_to_the_admin(settings, root, script_prefix):
    site = f"https://example.com{root}"
    settings.EZFLOW_BASE_URL = f"{site}/flows"

    with override_script_prefix(script_prefix):
        assert page_url("ezflow-inbox") == f"{site}/flows/inbox/"
        assert page_url("admin:ezflow-overview", "acme").startswith(f"{site}/backoffice/")
