"""Writes this version's database for test_upgrade.py to resume: `make upgrade-fixture`."""

import json
import re
import sys
import tomllib
from pathlib import Path

from django.conf import settings
from django.db import connection

from ezflow.conf.datadir import new_keys
from ezflow.testing.standalone import set_up_django

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
DATABASES = HERE / "databases"


def is_unreleased(version):
    return f"## {version} (unreleased)" in (ROOT / "CHANGELOG.md").read_text()


def main():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    if not is_unreleased(version) and sys.argv[1:] != ["--force"]:
        raise SystemExit(
            f"{version} is released, so its database stays as it is. Raise the version in "
            'pyproject.toml, and give it a heading "## VERSION (unreleased)" in CHANGELOG.md. '
            "If nobody has installed it yet, add FORCE=1."
        )
    set_up_django(run_migrations=True)
    keys = new_keys()
    settings.EZFLOW_ENCRYPTION_KEYS = [keys["EZFLOW_ENCRYPTION_KEYS"]]
    outside = {"note": "These keys and links open this test database only.", "keys": keys}
    outside |= leave_jobs_waiting()
    (DATABASES / f"{version}.json").write_text(json.dumps(outside, indent=1) + "\n")
    (DATABASES / f"{version}.sql").write_text("\n".join(connection.connection.iterdump()) + "\n")


def leave_jobs_waiting():
    """Returns what people and partners hold by then."""
    from ezflow.testing.flows import running_flows
    from tests.upgrade import since_0_2
    from workflows.models import Installation
    from workflows.workspaces.keys import new_key

    with running_flows([]) as flows:
        jobs = {}
        for slug in load_workflows(flows, HERE / "waiting.yaml"):
            jobs[slug] = str(flows.start(slug, {"name": "Zoë"}, session=slug).id)
        flows.mail(to="ann@example.com").approve()
        flows.emit("packed", correlation_id="order-7", payload="early")
        flows.emit("counted", correlation_id="a", payload=1)
        assert {job.status for job in flows.jobs()} == {"WAITING"}
        texts = {mail.to.partition("@")[0]: mail.text for mail in flows.mails()}
        texts["partner"] = flows.request("/sign").text
        slack = flows.slack()
        outside = {
            "apiKey": new_key(flows.workspace, "live"),
            "jobs": jobs,
            "links": {who: link_in(text) for who, text in texts.items()},
            "slack": {"channel": slack.channel, "ts": slack.ts, "blocks": slack.blocks},
        }
        outside["since0.2"] = since_0_2.store(flows)
    # A database in memory has no inode, by which a copy of a real one is recognised.
    Installation.objects.update(identity="the original")
    return outside


def load_workflows(flows, path):
    """Saves the definitions in a file, and returns their texts by slug."""
    sources = {re.search("slug: (.+)", each)[1]: each for each in path.read_text().split("---\n")}
    for source in sources.values():
        flows.load(source)
    return sources


def link_in(text):
    """Returns the path of the first link. In an approval's mail, that one approves."""
    return re.search(r"/r/ezlink_\w+", text)[0]


if __name__ == "__main__":
    main()
