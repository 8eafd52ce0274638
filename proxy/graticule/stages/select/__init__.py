"""What stays in the view, and what of the rest competes for the digest."""
