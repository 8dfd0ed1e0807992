"""`replay --set`, `--take` and `--from`: a run that departs from its recording."""
