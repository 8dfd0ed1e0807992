"""The platforms that `pull` can fetch from, one file each."""
