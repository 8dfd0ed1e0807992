"""The stored form of evidence, as specified in docs/bundle-format.md."""
