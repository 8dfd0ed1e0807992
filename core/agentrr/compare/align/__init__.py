"""Pair each step of one run with its counterpart in the other."""
