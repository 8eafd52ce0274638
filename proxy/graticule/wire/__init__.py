"""The API dialects: from a request's bytes to the core's messages, and from a view back to bytes."""
