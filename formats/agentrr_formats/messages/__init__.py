"""Chat messages and request bodies, in each API's spelling."""
