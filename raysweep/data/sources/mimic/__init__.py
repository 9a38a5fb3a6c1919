"""Cohorts from MIMIC-III and MIMIC-IV as PhysioNet ships them."""
