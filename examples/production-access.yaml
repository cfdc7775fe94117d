# Someone asks for access to production. The lead decides in Slack; after 15 minutes of silence the
# head of engineering may decide too. Nobody approves their own request.
#
#   ezflow apply examples/production-access.yaml
#   ezflow run production-access --input \
#     '{"requester": "dev@example.com", "system": "orders-db", "reason": "A stuck migration"}'
#
# It needs a Slack app, saved as the connection "slack" (docs/reference/slack.md) and invited to #approvals.
# A test Job needs the connection in test mode too. Change the addresses, the requester's too,
# to those of people in your Slack team.
slug: production-access
name: Production access
inputs:
  - {name: requester, required: true}
  - {name: system, required: true}
  - {name: reason, required: true}
nodes:
  - id: ask
    type: SLACK_APPROVAL
    connection: slack
    channel: "#approvals"
    message: |-
      *{{ input.requester }}* asks for access to *{{ input.system }}*.
      Reason: {{ input.reason }}
    approvers: [lead@example.com]
    exclude: "{{ input.requester }}"
    escalate: {after: PT15M, to: [head@example.com]}
    timeoutMinutes: 60
  # Put the call that grants the access here.
  - {id: grant, type: SET, values: {grantedBy: "{{ steps.ask.approvedByName }}"}}
  - {id: refuse, type: SET, values: {refusedBy: "{{ steps.ask.approvedByName }}"}}
  - id: lapse
    type: SEND_SLACK
    connection: slack
    channel: "#approvals"
    message: "Nobody answered {{ input.requester }} within an hour, so no access was given."
edges:
  - {from: ask, to: grant, label: approved}
  - {from: ask, to: refuse, label: rejected}
  - {from: ask, to: lapse, label: timeout}
