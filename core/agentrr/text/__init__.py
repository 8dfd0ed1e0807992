"""Text as traces hold it: JSON, Python reprs, words and secrets."""
