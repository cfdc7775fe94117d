"""The Workflows section. Saving is for owners, since a definition decides who must approve."""

from ezflow.console.shell import OWNERS, READ_AND_POST, Page
from ezflow.console.workflows import (
    actions,
    assistance,
    editor,
    editor_runs,
    listing,
    pauses,
    storage,
    triggers,
    upgrade,
    versions,
)

_ONE = "workflows/<slug:slug>/"

PAGES = [
    Page("workflows/", listing.workflows, "workflows"),
    Page("new-workflow/", editor.edit, "workflow-new", READ_AND_POST, OWNERS),
    Page("new-workflow/check/", editor.check, "workflow-new-check", ["POST"], OWNERS),
    Page("editor/complete/", assistance.completions, "editor-complete", ["POST"], OWNERS),
    Page("editor/snippet/", assistance.snippet, "editor-snippet", ["POST"], OWNERS),
    Page("editor/test/", editor_runs.start, "editor-test", ["POST"]),
    Page("editor/runs/<uuid:job_id>/", editor_runs.progress, "editor-run"),
    Page("storage/", storage.listing, "storage"),
    Page("storage/<uuid:value_id>/", storage.show, "stored-value"),
    Page(
        "storage/<uuid:value_id>/delete/",
        storage.delete,
        "stored-value-delete",
        READ_AND_POST,
        OWNERS,
    ),
    Page(_ONE, editor.edit, "workflow"),
    Page(f"{_ONE}edit/", editor.edit, "workflow-edit", READ_AND_POST, OWNERS),
    Page(f"{_ONE}check/", editor.check, "workflow-check", ["POST"], OWNERS),
    Page(f"{_ONE}versions/", versions.versions, "workflow-versions"),
    Page(f"{_ONE}upgrade/", upgrade.upgrade, "workflow-upgrade", READ_AND_POST, OWNERS),
    Page(f"{_ONE}triggers/", triggers.triggers, "workflow-triggers"),
    Page(f"{_ONE}triggers/<slug:name>/run/", triggers.run_schedule, "workflow-run", READ_AND_POST),
    Page(f"{_ONE}test/", actions.start_test, "workflow-test", READ_AND_POST),
    Page(f"{_ONE}drain/", actions.drain, "workflow-drain", READ_AND_POST),
    Page(f"{_ONE}disable/", actions.disable, "workflow-disable", READ_AND_POST),
    Page(f"{_ONE}enable/", actions.enable, "workflow-enable", READ_AND_POST),
    Page(f"{_ONE}pause/", pauses.pause, "workflow-pause", READ_AND_POST),
    Page(f"{_ONE}resume/", pauses.resume, "workflow-resume", READ_AND_POST),
]
