# Access for a set time, once someone approves. It is revoked at the end, and also if the Job fails
# or is cancelled, or this workflow is disabled: then temporary-access-clean-up.yaml runs.
#
#   ezflow apply examples/temporary-access*.yaml
#   ezflow run temporary-access --input '{"user": "dev@example.com", "role": "db-admin", "for": "PT2M"}'
#
# Approve it from the mailbox, and cancel the Job in the console to see the clean-up run.
# `ezflow demo` has the steps. Elsewhere, set EZFLOW_STEP_MODULES=ezflow.example_steps.
slug: temporary-access
name: Temporary access
onAbort: temporary-access-clean-up
inputs:
  - {name: user, required: true}
  - {name: role, required: true}
  - {name: for, label: "How long, such as PT2M", required: true}
  - {name: requester}
nodes:
  - id: ask
    type: WAIT_FOR_APPROVAL
    approvers: [ops@example.com]
    # Nobody approves their own access, or access that they asked for on someone's behalf.
    # If that leaves no approver, the step fails.
    exclude: ["{{ input.user }}", "{{ input.requester | default: input.user }}"]
    message: "Give {{ input.user }} the role {{ input.role }} for {{ input.for }}?"
    timeout: PT4H
  - id: grant
    type: PYTHON
    step: example.grant_access
    # Named after the Job, so that revoking it can't take away access that was given otherwise.
    args: {grant: "{{ job.id }}", user: "{{ input.user }}", role: "{{ input.role }}"}
    timeout: PT1M
  - {id: hold, type: DELAY, duration: "{{ input.for }}"}
  - id: revoke
    type: PYTHON
    step: example.revoke_access
    args: {grant: "{{ job.id }}"}
    retry: {attempts: 5}
  - {id: refused, type: SET, values: {granted: false}}
edges:
  - {from: ask, to: grant, label: approved}
  - {from: ask, to: refused, label: rejected}
  - {from: ask, to: refused, label: timeout}
  - {from: grant, to: hold}
  - {from: hold, to: revoke}
