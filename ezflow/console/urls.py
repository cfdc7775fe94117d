from django.contrib.admin import AdminSite
from django.urls import URLPattern

from ezflow.console import overview
from ezflow.console.shell import Section, mount

# The navigation, in order, and the pages under each entry.
SECTIONS = {
    Section("overview", "Overview"): overview.PAGES,
}


def console_urls(site: AdminSite) -> list[URLPattern]:
    return mount(site, SECTIONS)
