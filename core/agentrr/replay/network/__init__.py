"""What leaves the machine during a replay or a recording."""
