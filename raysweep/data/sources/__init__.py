"""One reader for each `source` of a task."""
