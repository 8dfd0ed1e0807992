"""The viewer, on Textual. Nothing imports it until a command opens it."""
