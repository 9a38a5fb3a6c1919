"""Stored results, as the report and a notebook both read them."""
