"""Logs that applications write themselves, without a tracing library."""
