"""Compare two values: their fields, less noise and what the user ignores."""
