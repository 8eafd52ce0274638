# `make run` starts from this file. Edits apply live; `graticule check` finds mistakes.
# Every setting is in docs/configuration.md.

server:
  host: 127.0.0.1
  port: 8787

store:
  max_age_days: 30
  max_megabytes: 1024

upstreams:
  local:
    url: http://127.0.0.1:8080/v1

# upstream: local  # unset, each API goes to its own provider
policy: default
# budget: 80k  # `graticule advise` recommends one

models:
  # "llama-*": {upstream: local, policy: chat, window: 8192}
