"""The archive, the log, the journal and long-term memory, in SQLite or PostgreSQL."""
