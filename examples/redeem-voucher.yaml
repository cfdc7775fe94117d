# A till asks by webhook whether it may take a voucher, and gets its answer in the same request.
#
#   ezflow apply examples/redeem-voucher.yaml
#   ezflow run redeem-voucher --input '{"code": "SPRING-7", "receipt": "R-1042"}'
#
# Then add a connection of the kind `webhook`, and give the till its `webhookUrl`:
#
#   {"signature": {"scheme": "hmac-sha256", "header": "X-Signature"}, "secret": "…",
#    "workflow": "redeem-voucher", "id": "{{ body.receipt }} {{ body.code }}", "wait": true}
#
# Of two tills that ask at once, one gets 200 and the other 409. A till that sends the same request
# again gets the same answer again.
slug: redeem-voucher
name: Redeem a voucher
nodes:
  - id: claim
    type: STORAGE
    op: setIfAbsent
    key: "{{ input.code }}"
    value: "{{ input.receipt }}"
  - {id: used, type: IF, condition: steps.claim.found}
  - {id: accept, type: RESPOND, body: {redeemed: true}}
  - id: refuse
    type: RESPOND
    status: 409
    body: {redeemed: false, usedOn: "{{ steps.claim.value }}"}
edges:
  - {from: claim, to: used}
  - {from: used, to: accept, label: "false"}
  - {from: used, to: refuse, label: "true"}
