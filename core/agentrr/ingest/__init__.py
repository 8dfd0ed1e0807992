"""Inputs to one bundle: find the files, detect formats, split into buckets, build shards."""
