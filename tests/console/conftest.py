from django.test import Client
from django.urls import reverse

from workflows.workspaces.members import add_member


def url(workspace, page, *args):
    return reverse(f"admin:ezflow-{page}", args=[workspace.slug, *args])


def signed_in(workspace, role):
    client = Client()
    client.force_login(add_member(workspace, f"{role}@{workspace.slug}.example", role).user)
    return client
