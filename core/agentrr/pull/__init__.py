"""Fetch traces from a tracing platform's API into a bundle."""
