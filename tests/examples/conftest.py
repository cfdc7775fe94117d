import ezflow.example_steps  # noqa: F401
