"""From a file's text to records: JSON framing, CSV, YAML, Parquet and dates."""
