"""Recordings of HTTP exchanges: HAR, vcrpy, and what `record` captures."""
