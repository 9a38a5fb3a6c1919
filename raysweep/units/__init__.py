"""Tokens and hours as plain arrays: what `data` makes and models read."""
