"""The server that takes the agent's requests and answers them."""
