"""Real processes under seeded faults, and a checker of what came of it. See docs/guarantees.md."""
