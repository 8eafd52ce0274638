# A worked example of rules that are enforced, and not only stated. Copy it, and write your own.
# It catches a forgetful model. It is no sandbox.
extends: default

rules:
  - text: Never force-push.
    deny_call: {arguments: '\bgit\b[^\n;&|]{0,200} push\b[^\n;&|]{0,200} (-f|--force)\b'}

  - text: Never skip commit hooks.
    deny_call: {arguments: '\bgit\b[^\n;&|]{0,200} --no-verify\b'}

  # Its workers send no such header, so they may act.
  - text: You are the planner. Run no commands yourself; delegate them to a worker.
    when: {headers: {x-agent-role: planner}}
    deny_call: '[Bb]ash'

  - text: Never put a private key in a reply.
    check_reply: {must_not_match: '-----BEGIN [A-Z ]*PRIVATE KEY-----'}
    log_only: true  # enforcing a reply check holds back the whole of every streamed reply

recall: {tool: true}
loops: true
reminders:
  - text: Stop, and write down what is done, what is left and what you will do next.
    tool: '*[Pp]lan*'
    turns: 25
