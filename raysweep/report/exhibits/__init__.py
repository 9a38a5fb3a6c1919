"""The tables and figures, a file for each subject."""
