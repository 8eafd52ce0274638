# Trades evidence for a lower bill: collects earlier, keeps less, and cuts very large output unread.
extends: default

fill: 0.65
scale: 0.8
project: {unread_tokens: 4000}
