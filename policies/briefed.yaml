# Before each collection the model writes a handoff, in the background and with the caller's key.
extends: default

brief: true
