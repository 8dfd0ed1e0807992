"""One reader for each format that `ingest` takes. registry.py lists them."""
