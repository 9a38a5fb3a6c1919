"""Hugging Face sequence classifiers, audited as they are."""
