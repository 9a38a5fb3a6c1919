"""The only code that imports Ray. `run`, `plan` and `session` load without it, so that bad input is refused first."""
