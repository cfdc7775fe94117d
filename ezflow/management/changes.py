"""What `apply` changes: each workflow's difference, and the Jobs that stay on older versions."""

import json
from difflib import unified_diff
from typing import Literal

from django.template.defaultfilters import pluralize

from ezflow.management.base import ACTOR, printable
from workflows.api.representations import SavedWorkflow, show_saved
from workflows.catalog import Saved
from workflows.catalog.version_use import count_jobs_by_version
from workflows.definition.checks import Diagnostic
from workflows.definition.values import format_time
from workflows.models import WorkflowVersion
from workflows.redaction.credentials import hide_credentials_in_definition


class Preview(SavedWorkflow):
    change: Literal["new", "changed", "unchanged"]
    diff: str
    jobsOnOlderVersions: int


def warnings_about_replacing(saved: Saved) -> list[Diagnostic]:
    """Warn if a save replaces a version that came from elsewhere, and so may be in no file."""
    replaced = saved.previous
    if replaced is None or replaced == saved.version or replaced.created_by == ACTOR:
        return []
    by = f" by {replaced.created_by}" if replaced.created_by else ""
    message = (
        f"This replaces {replaced}, which was saved{by} at {format_time(replaced.created_at)}, "
        "and not by `apply`. Its changes are undone unless the file has them too."
    )
    return [Diagnostic(None, None, message)]


def preview(saved: Saved) -> Preview:
    replaced, counts = saved.previous, count_jobs_by_version(saved.workflow)
    older = counts.total() - counts[saved.version.id]
    shown = Preview(**show_saved(saved), change="new", diff="", jobsOnOlderVersions=older)
    if replaced == saved.version:
        shown["change"] = "unchanged"
    elif replaced:
        shown["change"], shown["diff"] = "changed", _diff(replaced, saved.version)
    return shown


def describe(shown: Preview) -> list[str]:
    slug, version, older = shown["slug"], shown["version"], shown["jobsOnOlderVersions"]
    headline = {
        "new": f"{slug} is new, and would be saved as version {version}.",
        "changed": f"{slug} would change to version {version}.",
        "unchanged": f"{slug} is unchanged, at version {version}.",
    }[shown["change"]]
    if older:
        headline += f" {older:,} Job{pluralize(older)} would stay on older versions."
    return [headline, *map(printable, shown["diff"].splitlines())]


def _diff(old: WorkflowVersion, new: WorkflowVersion) -> str:
    """Compare the texts as typed, or as indented JSON if one is JSON or holds a credential."""
    documents = [json.loads(version.document) for version in (old, new)]
    hidden = list(map(hide_credentials_in_definition, documents))
    texts = [old.source, new.source]
    if hidden != documents or any(text.lstrip().startswith("{") for text in texts):
        texts = [json.dumps(each, indent=2, ensure_ascii=False) for each in hidden]
    before, after = (text.splitlines() for text in texts)
    return "\n".join(unified_diff(before, after, str(old), str(new), lineterm=""))
