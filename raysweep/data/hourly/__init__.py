"""A time-series task's hourly grid, and its prior."""
