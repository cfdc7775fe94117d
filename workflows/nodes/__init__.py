"""The node kinds that need no wait. Importing this package registers them."""

from workflows.nodes import branches, fail, set_values

__all__ = ["branches", "fail", "set_values"]
