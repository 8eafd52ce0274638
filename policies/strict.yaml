# AWE as published: a collection on every turn, a TTL of one turn, three-line signatures.
# It breaks the prompt cache on most turns, and so short a memory can send an agent into re-read loops.
extends: default

collect: 1
select: {eviction: awe, ttl: 1}
project: {expired: signature}
awe:
  weights: {anchor: 1.0, fact: 0.618, action: 0.146, context: 0.382, summary: 0.236, message: 0.146}
  priors: {tenured: 50, working: 20, ephemeral: 5}
  decay: 0.618
  decay_floor: 0.01
  cycle_turns: 1
  cycle_growth: 1
  min_score: 0
  use_bonus: 0.1
  max_uses: 10
  initial_p: 0
