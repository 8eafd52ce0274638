"""What outlives a view: long-term memory, and briefs by a model."""
