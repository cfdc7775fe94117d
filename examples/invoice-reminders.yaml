# Sends an invoice, and reminds of it until it is paid: sooner if the mail was never opened.
#
#   ezflow demo
#   ezflow run invoice-reminders --input '{"number": 1042, "amount": 250, "email": "kim@example.org"}'
#
# Open the mail on the mailbox page, and `ezflow jobs ID` shows that the wait for it has ended.
# Payment completes the Job wherever it is:
#
#   curl http://127.0.0.1:8000/api/v1/events -H "Authorization: Bearer $KEY" \
#     --json '{"event": "paid", "correlationId": "invoice-1042"}'
#
# Outside the demo, first save a connection named `mail`: see docs/reference/email.md.
slug: invoice-reminders
name: Invoice reminders
inputs:
  - {name: number, type: number, required: true}
  - {name: amount, type: number, required: true}
  - {name: email, required: true}
stopOn:
  - {event: paid, correlationId: "invoice-{{ input.number }}"}
nodes:
  - id: invoice
    type: SEND_EMAIL
    connection: mail
    to: "{{ input.email }}"
    transactional: true
    subject: "Invoice {{ input.number }}"
    text: |
      Hello,

      Your invoice {{ input.number }} comes to {{ input.amount }} EUR. You can pay it here:
      https://example.com/pay/{{ input.number | url_encode }}
  - {id: opened, type: WAIT_FOR_EVENT, event: opened, timeout: P3D, onTimeout: branch}
  - {id: grace, type: DELAY, duration: P7D}
  - id: reminders
    type: FOR_EACH
    items: [Reminder, Second reminder, Last reminder]
    nodes:
      - id: remind
        type: SEND_EMAIL
        connection: mail
        to: "{{ input.email }}"
        transactional: true
        subject: "{{ item }}: invoice {{ input.number }}"
        text: |
          Hello,

          We have not yet received the {{ input.amount }} EUR for invoice {{ input.number }}:
          https://example.com/pay/{{ input.number | url_encode }}
      - {id: pause, type: DELAY, duration: P7D}
    edges:
      - {from: remind, to: pause}
  - {id: overdue, type: SET, values: {overdue: true}}
edges:
  - {from: invoice, to: opened}
  - {from: opened, to: grace}
  - {from: opened, to: reminders, label: timeout}
  - {from: grace, to: reminders}
  - {from: reminders, to: overdue}
