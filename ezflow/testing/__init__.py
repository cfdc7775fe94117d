"""What the `flows` fixture is made of. docs/reference/testing.md describes it."""
