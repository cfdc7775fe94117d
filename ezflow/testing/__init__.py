"""What the `flows` fixture is made of. docs/testing.md describes it."""
