# A refund above 500 EUR waits up to two days for a person. A smaller one is paid at once.
#
#   ezflow apply examples/refund.yaml
#   ezflow run refund --input '{"amount": 700, "customer": "ACME Ltd"}'
#
# The approver must be a member of the workspace, or at one of its verified domains.
slug: refund
name: Refund approval
timezone: Europe/Berlin
inputs:
  - {name: amount, type: number, required: true}
  - {name: customer, default: a customer}
  - {name: requester}
nodes:
  - {id: large, type: IF, condition: "input.amount > 500"}
  - id: wait
    type: WAIT_FOR_APPROVAL
    approvers: [ops@example.com]
    # If the input names a `requester`, they have no say.
    exclude: "{{ input.requester | default: '' | split: ',' }}"
    message: "Refund {{ input.amount }} EUR to {{ input.customer }}?"
    timeout: P2D
  - {id: pay, type: SET, values: {paid: "{{ input.amount }}"}}
  - id: decline
    type: SET
    values:
      declinedBy: "{{ steps.wait.respondent }}"
      reason: "{{ steps.wait.comment }}"
  - {id: chase, type: SET, values: {late: true}}
edges:
  - {from: large, to: wait, label: "true"}
  - {from: large, to: pay, label: "false"}
  - {from: wait, to: pay, label: approved}
  - {from: wait, to: decline, label: rejected}
  - {from: wait, to: chase, label: timeout}
