"""`replay --perturb`: whether a decision survives changes that should be harmless."""
