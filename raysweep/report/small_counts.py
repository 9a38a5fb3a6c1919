"""What `--aggregate` hides: counts under 11, and figures that rest on so few patients."""

import re
from dataclasses import replace

import numpy as np

from raysweep.report.exhibits.base import Table

LEAST = 11
HIDDEN = f"under {LEAST}"
_KEPT = ("seeds", "margin")


def is_small(counts: np.ndarray) -> np.ndarray:
    return (counts > 0) & (counts < LEAST)


def without_small_counts(table: Table) -> Table:
    """A row's `patients`, where a table has that column, is how many its figures rest on.

    A small class blanks them too: one positive's rank, and so the hidden count, can be read from a ROC AUC.
    """
    frame, counts = table.frame.copy(), list(table.counts)
    small = is_small(frame[counts].to_numpy(float))
    if "patients" in counts:
        few = is_small(frame["patients"].to_numpy())
        classes = is_small(frame.filter(["positives", "negatives"]).to_numpy(float)).any(axis=1)
        frame.loc[few | classes, frame.select_dtypes("float").columns.difference([*counts, *_KEPT])] = np.nan
        small[few] = True
    if not small.any():
        return table
    # Rounded, or a hidden count would follow from the others by subtraction.
    frame[counts] = frame[counts].astype(float).round(-1).clip(lower=20).where(frame[counts] != 0, 0).astype("Int64")
    frame[counts] = frame[counts].astype(object).mask(small, HIDDEN)
    note = f" Counts under {LEAST} are hidden, and so the others are rounded to tens, and up to 20 at least."
    return replace(table, frame=frame, caption=table.caption + note)


def in_a_message(message: str) -> str:
    things = r"(positive |negative |test |training |validation )*(document|note|example|patient|row|stay|hour|value)"
    return re.sub(rf"(?<![\d,.])(?<!at most )(10|[1-9]) ({things})s?\b", rf"{HIDDEN} \2s", message)
