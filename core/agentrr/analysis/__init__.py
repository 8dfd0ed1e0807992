"""Questions about many runs at once, answered in SQL over the store."""
