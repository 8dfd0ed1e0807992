"""What a run is: its spans and messages, its gaps, its times, and paths into it."""
