"""The calls of the Python API. Inside a transaction, only `decide` locks a Job that others see.

Models are imported at the call, so that a host's models.py can import these functions.
"""
