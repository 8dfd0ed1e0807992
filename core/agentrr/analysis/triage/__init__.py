"""What went wrong across runs: each pattern is SQL that yields hits, and hits form groups."""
