# Welcomes a new user by mail. If they haven't clicked within two days, or the mail bounces, it asks
# again on WhatsApp.
#
#   ezflow apply examples/onboarding.yaml
#   ezflow run onboarding --input '{"name": "Kim", "email": "kim@example.org", "phone": "+12025550142"}'
#
# The mail leaves on the connection "mail". Under `ezflow demo` that is the mailbox page, so it needs
# no account. To see the fallback at once, POST /api/v1/waits/{id}/expire. That part needs a WhatsApp
# Business number, saved as the connection "whatsapp" (docs/reference/whatsapp.md), with an approved template
# "finish_setup" that has one body parameter.
slug: onboarding
name: Onboarding
inputs:
  - {name: name, required: true}
  - {name: email, required: true}
  - {name: phone, required: true}
nodes:
  - id: welcome
    type: SEND_EMAIL
    connection: mail
    to: "{{ input.email }}"
    subject: Welcome aboard
    text: "Hello {{ input.name }}, finish setting up your account: https://app.example.com/setup"
    html: |
      <p>Hello {{ input.name }},</p>
      <p><a href="https://app.example.com/setup">Finish setting up your account</a></p>
  - {id: click, type: WAIT_FOR_EVENT, event: clicked, timeout: P2D}
  - {id: engaged, type: SET, values: {reachedBy: email}}
  # A template, since WhatsApp delivers free text only to someone who wrote in the last 24 hours.
  - id: nudge
    type: SEND_WHATSAPP
    connection: whatsapp
    to: "{{ input.phone }}"
    template:
      name: finish_setup
      language: en_US
      components:
        - {type: body, parameters: [{type: text, text: "{{ input.name }}"}]}
  - {id: arrival, type: WAIT_FOR_EVENT, event: delivered, timeout: P1D}
  - {id: nudged, type: SET, values: {reachedBy: whatsapp}}
  - {id: unreached, type: SET, values: {reachedBy: null}}
edges:
  - {from: welcome, to: click}
  - {from: click, to: engaged}
  - {from: click, to: nudge, label: timeout}
  - {from: nudge, to: arrival}
  - {from: arrival, to: nudged}
  - {from: arrival, to: unreached, label: timeout}
