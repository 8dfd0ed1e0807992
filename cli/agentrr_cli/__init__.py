"""The `agentrr` command."""
