"""Bundles as evidence for others: seals, signatures, timestamps, subsets and redaction."""
