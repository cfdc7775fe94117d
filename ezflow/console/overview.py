from django.http import HttpResponse

from ezflow.console.shell import Page, Visit


def overview(visit: Visit) -> HttpResponse:
    return visit.render("base.html", {"title": "Overview"})


PAGES = [Page("", overview, "overview")]
