# Time off is booked once a manager has approved it. The approval is get-approval.yaml.
#
#   ezflow apply examples/get-approval.yaml examples/time-off.yaml
#   ezflow run time-off --input '{"days": 3, "manager": "lead@example.com"}'
slug: time-off
name: Time off
inputs:
  - {name: days, type: number, required: true}
  - {name: manager, required: true, default: lead@example.com}
nodes:
  - id: approval
    type: RUN_WORKFLOW
    workflow: get-approval
    input: {approver: "{{ input.manager }}", question: "Grant {{ input.days }} days off?"}
  - {id: approved, type: IF, condition: steps.approval.output.approved}
  - {id: book, type: SET, values: {days: "{{ input.days }}", by: "{{ steps.approval.output.by }}"}}
edges:
  - {from: approval, to: approved}
  - {from: approved, to: book, label: "true"}
