# On the last day of each month, at 17:00 in Berlin, finance is asked to sign the month off.
#
#   ezflow apply examples/monthly-review.yaml
#   ezflow schedules
#
# To try it today, press "Run now" on the workflow's Triggers tab in the console. Or:
#
#   ezflow run monthly-review --input '{"month": "2027-01"}'
slug: monthly-review
name: Monthly review
timezone: Europe/Berlin
inputs:
  - {name: month, label: "Month, such as 2027-01", required: true}
triggers:
  - id: month-end
    cron: "0 17 L * *"
    input: {month: "{{ job.scheduledAt | date: '%Y-%m' }}"}
nodes:
  - id: review
    type: WAIT_FOR_APPROVAL
    approvers: [finance@example.com]
    message: "Are the books for {{ input.month }} complete?"
    timeout: P5D
    onTimeout: fail
  - {id: close, type: SET, values: {closed: "{{ input.month }}"}}
edges:
  - {from: review, to: close, label: approved}
