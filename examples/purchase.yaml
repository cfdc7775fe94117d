# A purchase is ordered once Finance has approved it. The approval is get-approval.yaml.
#
#   ezflow apply examples/get-approval.yaml examples/purchase.yaml
#   ezflow run purchase --input '{"item": "a laptop"}'
slug: purchase
name: Purchase
inputs:
  - {name: item, required: true}
  - {name: quote, type: file}
nodes:
  - id: approval
    type: RUN_WORKFLOW
    workflow: get-approval
    input:
      approver: finance@example.com
      question: "May we buy {{ input.item }}?"
      document: "{{ input.quote | default: nil }}"
  - {id: approved, type: IF, condition: steps.approval.output.approved}
  - {id: order, type: SET, values: {ordered: "{{ input.item }}"}}
edges:
  - {from: approval, to: approved}
  - {from: approved, to: order, label: "true"}
