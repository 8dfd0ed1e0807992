"""`agentrr test`: incidents kept as tests."""
