"""How many of each checkpoint's flagged patients get checked evidence."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from raysweep.errors import counted
from raysweep.evidence.rule import CONFIRMED, PARTIAL
from raysweep.limits import LEAST_COUNT
from raysweep.results.recommendations import CHECKPOINT

_KEYS = [*CHECKPOINT, "label"]
_FIGURES = ["patients", "covered", "low", "high", "confirmed", "unit", "size", "calls", "most_calls", "undone"]


def coverage(evidence: pd.DataFrame) -> pd.DataFrame:
    """One row a checkpoint and label, from `evidence`, which has one example a patient."""
    groups = evidence.groupby(_KEYS, sort=False)
    rows = [dict(zip(_KEYS, keys, strict=True)) | _figures(patients) for keys, patients in groups]
    return pd.DataFrame(rows, columns=[*_KEYS, *_FIGURES])


def _figures(patients: pd.DataFrame) -> dict[str, Any]:
    covered = patients[patients["status"].isin([CONFIRMED, PARTIAL])]
    count, others = len(covered), len(patients) - len(covered)
    unit = next(iter(covered["unit"].mode()), None)
    return {
        "patients": len(patients),
        "covered": count / len(patients),
        "low": betaincinv(count, others + 1, 0.025) if count else 0.0,  # Clopper and Pearson's
        "high": betaincinv(count + 1, others, 0.975) if others else 1.0,
        "confirmed": (patients["status"] == CONFIRMED).mean(),
        "unit": unit,
        "size": covered.loc[covered["unit"] == unit, "size"].quantile(interpolation="higher") if count else np.nan,
        "calls": patients["calls"].median(),
        "most_calls": float(patients["calls"].quantile(0.95, interpolation="higher")),
        "undone": covered["undone"].mean(),
    }


def in_words(row: dict[str, Any]) -> str | None:
    """Coarse enough for an aggregate report. None where it rests on too few."""
    if row["patients"] < LEAST_COUNT:
        return None
    if not (tenths := int(row["covered"] * 10 + 0.5)):
        return "under 1 in 10 flagged patients get checked evidence"
    share = "over 9" if tenths == 10 else tenths
    return f"{share} in 10 flagged patients get checked evidence, usually {counted(int(row['size']), row['unit'])}"
