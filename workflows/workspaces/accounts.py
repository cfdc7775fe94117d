"""Finds the accounts of a host project. They count only in its workspace `default`."""

from collections.abc import Collection

from django.contrib.auth import get_user_model
from django.db.models.functions import Lower

from workflows.definition.addresses import normalize_address, spellings
from workflows.definition.requester import Requester
from workflows.workspaces.host_project import is_host_project
from workflows.workspaces.models import Workspace


def has_host_users(workspace_id: int) -> bool:
    return is_host_project() and Workspace.objects.filter(id=workspace_id, slug="default").exists()


def accounts_with(workspace_id: int, addresses: Collection[str]) -> list[Requester]:
    """List the host's users who have one of these addresses now. They may have typed any."""
    model = get_user_model()
    field = model.get_email_field_name()
    has_addresses = any(each.name == field for each in model._meta.fields)
    if not (addresses and has_addresses and has_host_users(workspace_id)):
        return []
    users = model._base_manager.annotate(ezflow_address=Lower(field))
    written = [spelling for address in addresses for spelling in spellings(address)]
    found = users.filter(ezflow_address__in=written).order_by("pk")
    return [
        Requester(normalize_address(address), str(pk))
        for address, pk in found.values_list("ezflow_address", "pk")
    ]
