"""Logs that a gateway keeps of single model calls."""
