"""What the `flows` fixture is made of. See docs/reference/testing.md."""
