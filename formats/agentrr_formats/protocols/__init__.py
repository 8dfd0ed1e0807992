"""The model APIs and MCP: how replay serves them, and how recordings of them are read."""
