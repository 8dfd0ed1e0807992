"""Find sensitive values, and replace them by pseudonyms."""
