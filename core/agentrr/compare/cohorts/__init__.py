"""Many runs at once: which steps and fields separate the bad from the good."""
