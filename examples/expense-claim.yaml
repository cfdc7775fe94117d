# A member fills in a form, finance decides, and the member sees the outcome in their inbox.
#
# Under `ezflow demo`, open "Your requests" in the inbox, and then log in as finance@example.com. Or:
#
#   ezflow run expense-claim --requester ops@example.com --input \
#     '{"purpose": "a train ticket", "lines": [{"day": "2027-01-04", "amount": 89}]}'
slug: expense-claim
name: Expense claim
inputs:
  - {name: purpose, label: "What was it for?", required: true}
  - name: lines
    label: Expenses
    type: list
    required: true
    max: 20
    fields:
      - {name: day, type: date, required: true}
      - {name: amount, type: money, required: true, min: 0.01}
  - {name: currency, type: select, options: [EUR, USD], default: EUR, required: true}
  - {name: receipt, type: file}
startForm:
  intro: Finance answers within a week.
  show: [comment]
nodes:
  - id: review
    type: WAIT_FOR_APPROVAL
    approvers: [finance@example.com]
    message: >-
      {{ job.requester | default: 'Someone' }} claims {{ input.lines | sum: 'amount' }} {{ input.currency }}
      for {{ input.purpose }}.
    attachments: ["{{ input.receipt | default: nil }}"]
    timeout: P7D
    onTimeout: fail
output:
  approved: "{{ steps.review.approved }}"
  comment: "{{ steps.review.comment }}"
