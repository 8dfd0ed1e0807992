"""Incidents kept as tests."""
