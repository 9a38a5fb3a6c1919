"""What the pages hold besides tables and figures."""
