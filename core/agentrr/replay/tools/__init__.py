"""Answer the agent's tool calls, so that their bodies do not run."""
