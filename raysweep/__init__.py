"""Sweep clinical models and test whether their attention can be trusted as an explanation."""
