"""Models that users have trained elsewhere."""
