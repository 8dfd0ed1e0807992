"""Run the agent again with something changed: forks, confirmations, perturbations and cases."""
