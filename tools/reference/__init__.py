"""Writes the generated reference pages and the JSON Schema from the code: `make docs`."""
