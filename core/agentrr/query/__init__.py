"""SQL over a store, on DuckDB."""
