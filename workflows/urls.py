from django.urls import re_path

from workflows.api import domains, reference
from workflows.api.routes import ROOT, route

urlpatterns = [
    route("domains", domains.DomainsView, "domains"),
    route("domains/{name}", domains.DomainView, "domain"),
    route("domains/{name}/verify", domains.VerifyDomainView, "domain-verify"),
    route(r"openapi\.json", reference.DocumentView, "openapi"),
    route("docs", reference.DocsPage, "api-docs"),
]

# Goes after every app's routes.
unknown_api_path = re_path(rf"^{ROOT}(?:/|\Z)", reference.UnknownPathView.as_view())
