"""Sources that are long tables of events: `events`, `physionet2012` and `meds`."""
