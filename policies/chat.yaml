# For conversations with a person: more recent turns stay as they were, and recall has more room.
extends: default

classify: {user_output: never}
select: {raw_share: 0.7, min_turns: 3}
awe:
  weights: {message: 0.382}
project: {index_share: 0.1}
recall: {share: 0.35, max_tokens: 3000}
