"""What the commands print. Nothing outside this package and the commands does."""
