# One approval for every workflow that needs one. purchase.yaml and time-off.yaml run it as a child.
slug: get-approval
name: Sign-off
inputs:
  - {name: approver, type: text, required: true}
  - {name: question, type: text, required: true}
  - {name: document, type: file}
nodes:
  - id: ask
    type: WAIT_FOR_APPROVAL
    approvers: ["{{ input.approver }}"]
    message: "{{ input.question }}"
    attachments: ["{{ input.document | default: nil }}"]
    reminders: [P1D]
    timeout: P3D
  - {id: expired, type: SET, values: {}}
edges:
  - {from: ask, to: expired, label: timeout}
output:
  approved: "{{ steps.ask.approved == true }}"
  by: "{{ steps.ask.respondent | default: nil }}"
