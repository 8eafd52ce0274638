# For agents that use tools. These are the built-in values of the settings that matter most;
# docs/configuration.md has the rest.

budget: auto
collect: on_overflow  # in between, each request extends the last, and the prompt cache holds
keep: 0.41            # the share of the room that a collection keeps
scale: 1.0

rules:
  # - Never push to main.

pins:
  # - tool: read_spec

tools:
  # run_tests: {ttl: 1}
