from django import template

from workflows.workspaces.connection_kinds import ConnectionKind, SocketStatus, connection_kinds
from workflows.workspaces.models import Connection

register = template.Library()


@register.filter
def socket_status(connection: Connection | None) -> SocketStatus | None:
    if not connection:
        return None
    return connection_kinds().get(connection.kind, ConnectionKind).socket_status(connection)
