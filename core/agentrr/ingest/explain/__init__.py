"""`ingest --dry-run`: which field of a source fills which column."""
