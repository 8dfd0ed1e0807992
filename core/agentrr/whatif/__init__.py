"""Run the agent again with something changed: forks, experiments and perturbations."""
