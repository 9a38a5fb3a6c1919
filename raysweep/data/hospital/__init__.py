"""A synthetic hospital that writes MIMIC-shaped tables. Every table is marked as generated."""
