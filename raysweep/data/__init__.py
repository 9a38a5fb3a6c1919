"""From files on disk to cohorts and tokens."""
