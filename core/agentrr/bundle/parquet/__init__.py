"""A bundle's Parquet files, and the checks on their footers."""
