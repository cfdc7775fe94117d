# Asks someone to confirm a subscription. "No" and two days of silence both decline it.
#
#   ezflow demo
#   ezflow run double-opt-in --input '{"email": "kim@example.org"}'
#
# Open the mail on the mailbox page, and press a button or reply "yes".
# `ezflow jobs ID` shows the result.
# Outside the demo, first save a connection named `mail`: see docs/reference/email.md.
slug: double-opt-in
name: Double opt-in
inputs:
  - {name: email, required: true}
nodes:
  # It doesn't sleep: it fixes the decision's deadline, and goes on.
  - {id: timer, type: WAKEUP_TIMER, duration: P2D, sleepImmediately: false}
  - id: mail
    type: SEND_EMAIL
    connection: mail
    to: "{{ input.email }}"
    subject: Please confirm your subscription
    text: |
      Hello,

      Someone asked for our newsletter to be sent to {{ input.email }}. Was that you?

      Press a button, or reply YES to confirm. If we hear nothing for two days, we won't write again.
    buttons:
      - {label: "Yes, subscribe me", action: "yes"}
      - {label: "No, thanks", action: "no"}
  - {id: answer, type: DECISION}
  - {id: confirmed, type: SET, values: {list: confirmed}}
  - {id: declined, type: SET, values: {list: declined}}
edges:
  - {from: timer, to: mail}
  - {from: mail, to: answer}
  - {from: answer, to: confirmed, label: "yes"}
  - {from: answer, to: declined, label: "no"}
  - {from: timer, to: declined, label: timeout}
