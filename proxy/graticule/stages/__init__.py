"""The operators. `pipeline` has their order, and `state` what they keep from turn to turn."""
