"""Models that are given text itself, and whose every call is worth remembering."""
