from workflows.workspaces.models import Workspace


class Console(Workspace):
    """Gives the console its address in an admin site, which mounts pages only by model."""

    class Meta:
        proxy = True
        default_permissions = ()
        verbose_name_plural = "console"
