"""The trials of a time-series task that has labels."""
