"""Attribute conventions. One span may mix several, so each fills in what is still unknown."""
