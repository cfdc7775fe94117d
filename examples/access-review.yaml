# Each grant goes to its reviewer, 200 at once. A rejected one is revoked there and then, so an
# absent reviewer holds up no other item. What nobody reviewed in 7 days is listed at the end.
#
#   ezflow apply examples/access-review.yaml
#   ezflow run access-review --input '{"count": 200}'
#
# Answer a few from the inbox or the mailbox, and follow the Job in the console.
# `ezflow demo` has the steps. Elsewhere, set EZFLOW_STEP_MODULES=ezflow.example_steps.
slug: access-review
name: Access review
inputs:
  - {name: count, type: number, required: true, min: 1, default: 20}
nodes:
  - {id: grants, type: PYTHON, step: example.list_grants, args: {count: "{{ input.count }}"}}
  - id: review
    type: FOR_EACH
    items: "{{ steps.grants }}"
    batchSize: 200
    allowWaits: true
    onItemError: continue
    nodes:
      - id: ask
        type: WAIT_FOR_APPROVAL
        approvers: ["{{ item.reviewer }}"]
        # Nobody reviews their own grant. Such an item is listed under `errors`.
        exclude: "{{ item.user }}"
        message: "Does {{ item.user }} still need {{ item.id }}?"
        timeout: P7D
      - id: revoke
        type: PYTHON
        step: example.revoke_access
        args: {grant: "{{ item.id }}"}
        retry: {attempts: 5}
      - {id: unreviewed, type: SET, values: {grant: "{{ item.id }}"}}
    edges:
      - {from: ask, to: revoke, label: rejected}
      - {from: ask, to: unreviewed, label: timeout}
  - id: report
    type: SET
    values:
      revoked: "{{ steps.review.results | where: 'revoke' | pluck: 'revoke.revoked' }}"
      unreviewed: "{{ steps.review.results | where: 'unreviewed' | pluck: 'unreviewed.grant' }}"
      errors: "{{ steps.review.results | where: 'error' | pluck: 'error.message' }}"
edges:
  - {from: grants, to: review}
  - {from: review, to: report}
