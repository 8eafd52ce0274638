# The settings under which the stores in this folder were written.
store: {audit: true, max_age_days: 100000}
memory: {cycle_days: 100000}
rules:
  - text: Never use port 8080.
    deny_call: {arguments: '\b8080\b'}
