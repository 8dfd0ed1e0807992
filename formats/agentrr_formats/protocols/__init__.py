"""The model APIs and MCP as they travel: what replay serves, and recordings of it."""
