"""Tests of the explanation methods that train a classifier again, on altered data."""
