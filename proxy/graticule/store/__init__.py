"""The archive, the log and the journal, in SQLite."""
