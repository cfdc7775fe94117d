"""The node kinds that wait. Importing this package registers them, and imports no model."""

from waits.nodes import delay

__all__ = ["delay"]
