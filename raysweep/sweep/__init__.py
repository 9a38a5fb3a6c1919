"""Planning a sweep, and doing whatever the store lacks."""
