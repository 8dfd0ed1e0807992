"""Conversations, in which the history of each model call is implied by what came before it."""
