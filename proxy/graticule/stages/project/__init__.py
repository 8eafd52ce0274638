"""Every choice of resolution."""
