"""Inner rounds: replies that the proxy answers itself, and how they stay in the history."""
