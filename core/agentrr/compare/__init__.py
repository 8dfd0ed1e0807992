"""Compare runs: what differs, what is only noise, and which difference caused the others."""
