# A contract is signed, is declined, or lapses after 14 days. The signer is nudged on days 3 and 10.
#
#   ezflow apply examples/vendor-signature.yaml
#   ezflow run vendor-signature --input '{"contract": "C-7", "signer": "legal@vendor.example"}'
#   curl http://127.0.0.1:8000/api/v1/events -H "Authorization: Bearer $KEY" \
#     --json '{"event": "signed", "correlationId": "C-7"}'
#
# In production, a `webhook` connection turns the signing service's calls into these events.
# `ezflow demo` has the steps and the connection `mail`. Elsewhere, add that connection and set
# EZFLOW_STEP_MODULES=ezflow.example_steps.
slug: vendor-signature
name: Vendor signature
inputs:
  - {name: contract, required: true}
  - {name: signer, required: true}
nodes:
  - id: request
    type: PYTHON
    step: example.request_signature
    args: {contract: "{{ input.contract }}", signer: "{{ input.signer }}"}
  - id: rounds
    type: FOR_EACH
    items:
      - {subject: "Please sign", wait: P3D}
      - {subject: "Reminder to sign", wait: P7D}
      - {subject: "Last reminder to sign", wait: P4D}
    until: "(steps.signed.result | default: false) or (steps.declined.result | default: false)"
    nodes:
      - id: mail
        type: SEND_EMAIL
        connection: mail
        to: "{{ input.signer }}"
        subject: "{{ item.subject }} contract {{ input.contract }}"
        text: "Sign or decline it at {{ steps.request.url }}"
        transactional: true
      - {id: race, type: FIRST_OF}
      # `quiet` always ends the round before these two deadlines.
      - {id: signed, type: WAIT_FOR_EVENT, event: signed, correlationId: "{{ input.contract }}", timeout: P14D, onTimeout: fail}
      - {id: declined, type: WAIT_FOR_EVENT, event: declined, correlationId: "{{ input.contract }}", timeout: P14D, onTimeout: fail}
      - {id: quiet, type: DELAY, duration: "{{ item.wait }}"}
    edges:
      - {from: mail, to: race}
      - {from: race, to: signed}
      - {from: race, to: declined}
      - {from: race, to: quiet}
  - id: outcome
    type: SWITCH
    value: >-
      {% assign round = steps.rounds.results | last -%}
      {% if round contains "signed" %}signed{% elsif round contains "declined" %}declined{% else %}lapsed{% endif %}
  - {id: onboard, type: SET, values: {vendor: active}}
  - {id: drop, type: SET, values: {vendor: declined}}
  - {id: void, type: PYTHON, step: example.void_signature_request, args: {contract: "{{ input.contract }}"}}
edges:
  - {from: request, to: rounds}
  - {from: rounds, to: outcome}
  - {from: outcome, to: onboard, label: signed}
  - {from: outcome, to: drop, label: declined}
  - {from: outcome, to: void, label: lapsed}
