"""How far runs of the same task, or of two variants, agree."""
