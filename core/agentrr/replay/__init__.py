"""Run an agent against a source of answers: a recorded run, or the real endpoint."""
