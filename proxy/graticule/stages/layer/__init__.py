"""All assembly of the digest."""
