"""Figures printed in the papers, to set beside ours."""

COHORT_SIZES = {
    "readmission": {"train": "23,790 / 5,499", "test": "4,265 / 735"},
    "mortality": {"train": "21,347 / 4,675", "test": "4,323 / 677"},
    "phenotyping": {"train": "31,075", "test": "5,000"},
    "hip": {"train": "3,281 / 369", "test": "719 / 75"},
    "knee": {"train": "2,664 / 324", "test": "582 / 48"},
}
"""Paper A's table 3: negative / positive examples, or all of them where there are several labels."""
