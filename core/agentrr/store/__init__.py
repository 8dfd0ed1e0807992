"""A folder of bundles, and the ways to name the runs in it."""
