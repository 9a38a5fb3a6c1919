"""A text task's examples, and their tokens."""
