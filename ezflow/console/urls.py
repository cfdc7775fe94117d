from ezflow.console import settings, workflows
from ezflow.console.jobs import (
    actions,
    bulk,
    event_form,
    files,
    job,
    listing,
    overview,
    problems,
    repairs,
    wait_actions,
    wait_list,
)
from ezflow.console.shell import Section

# The navigation, in order, and the pages under each entry.
SECTIONS = {
    Section("overview", "Overview"): [*overview.PAGES, *problems.PAGES, *wait_list.PAGES],
    Section("jobs", "Jobs"): [
        *listing.PAGES,
        *bulk.PAGES,
        *job.PAGES,
        *files.PAGES,
        *actions.PAGES,
        *repairs.PAGES,
        *wait_actions.PAGES,
        *event_form.PAGES,
    ],
    Section("workflows", "Workflows"): workflows.PAGES,
    Section("settings", "Settings"): settings.PAGES,
}
