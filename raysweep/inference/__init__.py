"""Running a stored model on new patients."""
