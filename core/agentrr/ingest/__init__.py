"""Inputs to one bundle: survey each input, split it into buckets, build a shard from each."""
