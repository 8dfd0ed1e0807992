"""What a run decided and did: its decision, its writes and its failures."""
