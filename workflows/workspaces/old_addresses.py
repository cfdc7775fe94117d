"""Brings the members' addresses that 0.1.0 stored with a Unicode domain into their normal form."""

from typing import Any

from django.db import DEFAULT_DB_ALIAS, connection

from workflows.definition.addresses import normalize_address
from workflows.workspaces.models import Member


def normalize_member_addresses(using: str = DEFAULT_DB_ALIAS, **_: Any) -> None:
    """Rewrite each such address on `post_migrate`, unless it would become a duplicate."""
    if using != DEFAULT_DB_ALIAS:
        return
    if Member._meta.db_table not in connection.introspection.table_names():
        return
    unusual = Member.objects.filter(email__regex="[^ -~]")
    for id, workspace_id, email in unusual.values_list("id", "workspace_id", "email"):
        normal = normalize_address(email)
        if not Member.objects.filter(workspace_id=workspace_id, email=normal).exists():
            Member.objects.filter(id=id).update(email=normal)
