"""Seals, SSH signatures and timestamps."""
