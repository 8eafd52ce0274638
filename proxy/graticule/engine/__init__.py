"""One request in, one rewrite out: joins a dialect, the fold and the journal."""
