# A refund above 5,000 EUR needs two people, and a smaller one needs one. Whoever asked for it has
# no say. The clock runs only in office hours.
#
#   ezflow apply examples/two-person-refund.yaml
#   ezflow run two-person-refund --input \
#     '{"amount": 7200, "customer": "ACME Ltd", "reason": "Never delivered", "requester": "sales@example.com"}'
slug: two-person-refund
name: Two-person refund
timezone: Europe/Berlin
businessHours: {days: mon-fri, from: "09:00", to: "17:00"}
inputs:
  - {name: amount, type: number, required: true}
  - {name: customer, required: true}
  - {name: reason, required: true}
  - {name: requester, required: true}
nodes:
  - id: review
    type: WAIT_FOR_APPROVAL
    approvers: [ops@example.com, finance@example.com, sales@example.com]
    exclude: "{{ input.requester }}"
    quorum: "{% if input.amount > 5000 %}2{% else %}1{% endif %}"
    message: "Refund {{ input.amount }} EUR to {{ input.customer }}?"
    details:
      Requested by: "{{ input.requester }}"
      Reason: "{{ input.reason }}"
    clock: business
    reminders: [PT4H]
    escalate: {after: P1D, to: cfo@example.com}
    timeout: P2D
  - id: pay
    type: SET
    values: {paid: "{{ input.amount }}", decisions: "{{ steps.review.decisions }}"}
  - id: decline
    type: SET
    values: {declinedBy: "{{ steps.review.respondent }}", reason: "{{ steps.review.comment }}"}
  - {id: chase, type: SET, values: {late: true}}
edges:
  - {from: review, to: pay, label: approved}
  - {from: review, to: decline, label: rejected}
  - {from: review, to: chase, label: timeout}
