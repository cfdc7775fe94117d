# The palette's snippet for each built-in node type. The first node is the one that an edge leads
# into. An id, written $name, gets a number if it is taken. The other $names come from `Samples`.
DECISION:
  nodes: |
    - id: $choice
      type: DECISION
      # Waits for a session event, whose action is an edge's label.
      timeout: P1D
      replies: []
    - {id: $confirmed, type: SET, values: {confirmed: true}}
    - {id: $no_choice, type: FAIL, message: Nobody chose in time.}
  edges: |
    - {from: $choice, to: $confirmed, label: confirm}
    - {from: $choice, to: $no_choice, label: timeout}
DELAY:
  nodes: |
    - id: $pause
      type: DELAY
      duration: PT10S
FAIL:
  nodes: |
    - id: $give_up
      type: FAIL
      message: This can't go on.
FIRST_OF:
  nodes: |
    - id: $race
      type: FIRST_OF
    - {id: $paid, type: WAIT_FOR_EVENT, event: paid, correlationId: "{{ job.session }}", timeout: P2D, onTimeout: fail}
    - {id: $a_day_later, type: DELAY, duration: P1D}
  edges: |
    - {from: $race, to: $paid}
    - {from: $race, to: $a_day_later}
FOR_EACH:
  nodes: |
    - id: $each
      type: FOR_EACH
      items: [1, 2, 3]
      nodes:
        - id: $one_item
          type: SET
          values:
            current: "{{ item }}"
HTTP:
  nodes: |
    - id: $call
      type: HTTP
      # The connection holds the base URL and the credentials.
      connection: $connection
      method: GET
      url: /
IF:
  nodes: |
    - id: $check
      type: IF
      condition: job.mode == 'test'
    - {id: $if_true, type: SET, values: {holds: true}}
    - {id: $if_false, type: SET, values: {holds: false}}
  edges: |
    - {from: $check, to: $if_true, label: "true"}
    - {from: $check, to: $if_false, label: "false"}
PYTHON:
  nodes: |
    - id: $run
      type: PYTHON
      step: $step
      args: $args
RESPOND:
  nodes: |
    - id: $respond
      type: RESPOND
      status: 200
      body: {received: true}
RUN_WORKFLOW:
  nodes: |
    - id: $child
      type: RUN_WORKFLOW
      workflow: $workflow
      input: {}
SEND_EMAIL:
  nodes: |
    - id: $mail
      type: SEND_EMAIL
      connection: $connection
      to: $address
      subject: Hello
      text: "This is about {{ job.session }}."
SEND_SLACK:
  nodes: |
    - id: $post
      type: SEND_SLACK
      connection: $connection
      channel: "#approvals"
      message: "This is about {{ job.session }}."
SEND_WHATSAPP:
  nodes: |
    - id: $message
      type: SEND_WHATSAPP
      connection: $connection
      to: "+12025550100"
      text: "This is about {{ job.session }}."
SET:
  nodes: |
    - id: $remember
      type: SET
      values:
        greeting: Hello
SLACK_APPROVAL:
  nodes: |
    - id: $ask_in_slack
      type: SLACK_APPROVAL
      connection: $connection
      channel: "#approvals"
      message: "Approve {{ job.session }}?"
      timeoutMinutes: 60
    # What needs the approval goes after this node.
    - {id: $approved, type: SET, values: {approved: true}}
    - {id: $not_approved, type: SET, values: {approved: false}}
  edges: |
    - {from: $ask_in_slack, to: $approved, label: approved}
    - {from: $ask_in_slack, to: $not_approved, label: rejected}
    - {from: $ask_in_slack, to: $not_approved, label: timeout}
STORAGE:
  nodes: |
    - id: $count
      type: STORAGE
      op: increment
      key: runs
SWITCH:
  nodes: |
    - id: $choose
      type: SWITCH
      value: "{{ job.mode }}"
    - {id: $in_test, type: SET, values: {case: test}}
    - {id: $otherwise, type: SET, values: {case: other}}
  edges: |
    - {from: $choose, to: $in_test, label: test}
    - {from: $choose, to: $otherwise, label: default}
WAIT_FOR_APPROVAL:
  nodes: |
    - id: $approval
      type: WAIT_FOR_APPROVAL
      approvers: [$address]
      message: "Approve {{ job.session }}?"
      timeout: P2D
    # What needs the approval goes after this node.
    - {id: $approved, type: SET, values: {approved: true}}
    - {id: $not_approved, type: SET, values: {approved: false}}
  edges: |
    - {from: $approval, to: $approved, label: approved}
    - {from: $approval, to: $not_approved, label: rejected}
    - {from: $approval, to: $not_approved, label: timeout}
WAIT_FOR_CALLBACK:
  nodes: |
    - id: $callback
      type: WAIT_FOR_CALLBACK
      recipients: [$address]
      timeout: P2D
      onTimeout: fail
WAIT_FOR_EVENT:
  nodes: |
    - id: $wait_for_payment
      type: WAIT_FOR_EVENT
      event: paid
      correlationId: "{{ job.session }}"
      timeout: P2D
      onTimeout: fail
WAKEUP_TIMER:
  nodes: |
    - id: $sleep
      type: WAKEUP_TIMER
      # A session event wakes it early.
      duration: PT1M
      replies: []
