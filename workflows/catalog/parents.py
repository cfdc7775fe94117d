"""What a change to a workflow means for the workflows that run it as a child."""

from collections.abc import Iterator
from functools import cache, partial

from workflows.definition.analysis.endings import questions_finder, questions_of
from workflows.definition.analysis.negative_outcomes import NegativeOutcomes
from workflows.definition.checks import Diagnostic
from workflows.definition.children import child_slugs
from workflows.definition.error_messages import quoted
from workflows.definition.graph import Definition, reachable
from workflows.models import Workflow
from workflows.models.catalog import definition_of, latest_definition


def warnings_about_parents(workspace_id: int, child: Definition) -> Iterator[Diagnostic]:
    """Names the parents, at any depth, that would act on a "no" in this saved definition."""
    find = cache(partial(latest_definition, workspace_id))
    of_child = questions_finder(find)
    if not questions_of(child, of_child).asks:
        return

    def children_of(slug: str) -> list[str]:
        definition = find(slug)
        return list(child_slugs(definition).values()) if definition else []

    parents = Workflow.objects.filter(
        workspace_id=workspace_id, latest__document__contains="RUN_WORKFLOW"
    )
    for slug, version_id in parents.order_by("slug").values_list("slug", "latest_id"):
        if child.slug not in reachable([slug], children_of):
            continue
        breaches = NegativeOutcomes(definition_of(version_id), of_child=of_child).breaches
        for id in dict.fromkeys(each.outcome.node for each in breaches if each.outcome.of_child):
            yield Diagnostic(
                None,
                None,
                f"{quoted(slug)} runs this workflow, and goes on from {quoted(id)} even after a "
                '"no". Such Jobs will fail with outcome_not_tested, until it tests an output '
                'that shows the "no", or labels that edge "done".',
            )
