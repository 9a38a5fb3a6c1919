"""Removing the units that an explanation ranks first, and searching for the removal that does most."""
