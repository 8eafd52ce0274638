"""What is known of agents: their tools, their wrappers, and calls that they write as text."""
