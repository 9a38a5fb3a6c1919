"""Evidence for one patient: a few parts of their record, checked on that patient, or an abstention."""
