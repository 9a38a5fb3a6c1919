"""The only code that imports Ray. `session` loads without it, and must be entered before the others are loaded."""
