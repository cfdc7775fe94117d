"""Setting up an installation and starting Jobs, as a user would."""

import re


def set_up(stack, *definitions):
    """Returns a live key."""
    key = stack.cli_json("workspace", "create", "default", "--member", "ops@example.com")["liveKey"]
    for source in definitions:
        slug = re.search(r"^slug: (\S+)", source, re.MULTILINE)[1]
        headers = {"Content-Type": "application/yaml"}
        saved = stack.request(
            "PUT", f"/api/v1/workflows/{slug}", key=key, body=source, headers=headers
        )
        assert saved.status == 201, saved.text
    return key


def start(stack, key, slug, **body):
    started = stack.request("POST", f"/api/v1/workflows/{slug}/jobs", key=key, data=body)
    assert started.status == 201, started.text
    return started.json()["id"]
