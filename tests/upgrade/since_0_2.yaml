# The waits and data that came with 0.2.0. tests/upgrade/since_0_2.py starts and resumes their Jobs.
slug: child
inputs: [{name: approver, required: true}]
nodes:
  - {id: wait, type: WAIT_FOR_APPROVAL, approvers: "{{ input.approver }}", timeout: P2D, onTimeout: fail}
output: {approved: "{{ steps.wait.approved }}", by: "{{ steps.wait.respondent }}"}
---
slug: parent
nodes:
  - id: each
    type: FOR_EACH
    items: [ida@example.com, jo@example.com]
    nodes:
      - {id: run, type: RUN_WORKFLOW, workflow: child, input: {approver: "{{ item }}"}}
output: {got: "{{ steps.each.results | pluck: 'run.output.by' }}"}
---
slug: group
nodes:
  - id: wait
    type: WAIT_FOR_APPROVAL
    approvers: {group: buyers}
    quorum: all
    fields: [{name: price, type: money}, {name: day, type: date}, {name: extra, type: json}]
    timeout: P2D
    onTimeout: fail
output: {got: ["{{ steps.wait.decisions | map: 'respondent' }}", "{{ steps.wait.fields }}"]}
---
slug: chain
nodes:
  - id: wait
    type: WAIT_FOR_APPROVAL
    approvers: [max@example.com, ned@example.com, oda@example.com]
    order: sequential
    options: [{id: rework, label: Send back}]
    timeout: P2D
    onTimeout: fail
  - {id: back, type: FAIL}
edges: [{from: wait, to: back, label: rework}]
output: {got: "{{ steps.wait.decisions | map: 'respondent' }}"}
---
slug: delegated
nodes:
  - {id: wait, type: WAIT_FOR_APPROVAL, approvers: pam@example.com, timeout: P2D, onTimeout: fail}
output: {got: ["{{ steps.wait.respondent }}", "{{ steps.wait.onBehalfOf }}"]}
---
slug: digest
nodes:
  - {id: wait, type: WAIT_FOR_APPROVAL, approvers: ops@example.com, notify: digest, timeout: P2D, onTimeout: fail}
output: {got: "{{ steps.wait.respondent }}"}
---
slug: file
inputs: [{name: invoice, type: file, required: true}]
nodes:
  - id: wait
    type: WAIT_FOR_APPROVAL
    approvers: rex@example.com
    attachments: ["{{ input.invoice }}"]
    timeout: P2D
    onTimeout: fail
  - id: mail
    type: SEND_EMAIL
    connection: mail
    to: books@example.com
    subject: Approved
    text: It is attached.
    attachments: ["{{ input.invoice }}"]
edges: [{from: wait, to: mail, label: approved}]
output: {got: "{{ input.invoice.name }}"}
---
slug: window
nodes:
  - id: mail
    type: SEND_EMAIL
    connection: mail
    to: sam@example.com
    subject: Good afternoon
    text: Good afternoon.
    sendWindow: {days: mon-fri, from: "14:00", to: "17:00", timezone: Europe/Berlin}
output: {got: sent}
---
slug: until
nodes:
  - {id: reply, type: RESPOND, status: 202, body: {queued: true}}
  - id: wait
    type: WAIT_FOR_CALLBACK
    timeout: P2D
    onTimeout: fail
    until: payload.status == "signed"
    request: {url: "https://partner.invalid/envelopes", json: {url: "{{ resume.url }}"}}
edges: [{from: reply, to: wait}]
output: {got: "{{ steps.wait.payload.status }}"}
---
# Its Job is moved to a second version, in which `first` is called `wait`.
slug: upgraded
nodes:
  - {id: first, type: WAIT_FOR_APPROVAL, approvers: tom@example.com, timeout: P2D, onTimeout: fail}
output: {got: "{{ steps.first.respondent }}"}
---
slug: paused
nodes:
  - {id: wait, type: WAIT_FOR_APPROVAL, approvers: uma@example.com, timeout: P2D, onTimeout: fail}
output: {got: "{{ steps.wait.respondent }}"}
---
# Its Job fails, and a bulk retry of it is still to be done.
slug: retried
nodes:
  - {id: call, type: HTTP, url: "https://partner.invalid/refunds", json: {}}
output: {got: "{{ steps.call.status }}"}
---
slug: counter
triggers:
  - {id: nightly, cron: "30 2 * * *"}
  - {id: low, event: stock.low}
nodes:
  - {id: next, type: STORAGE, op: increment, key: runs, ttl: P30D}
output: {got: "{{ steps.next.value }}"}
