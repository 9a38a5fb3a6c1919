"""How many of each checkpoint's flagged patients get checked evidence."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from raysweep.errors import counted
from raysweep.evidence.rule import CONFIRMED, PARTIAL
from raysweep.limits import LEAST_COUNT
from raysweep.results.names import capitalised
from raysweep.results.recommendations import CHECKPOINT

_KEYS = [*CHECKPOINT, "label"]
FIGURES = [
    "patients",
    "covered",
    "covered_low",
    "covered_high",
    "confirmed",
    "unit",
    "size",
    "calls",
    "most_calls",
    "undone",
]


def coverage(evidence: pd.DataFrame) -> pd.DataFrame:
    """One row a checkpoint and label, from `evidence`, which has one example a patient."""
    groups = evidence.groupby(_KEYS, sort=False)
    rows = [dict(zip(_KEYS, keys, strict=True)) | _figures(patients) for keys, patients in groups]
    return pd.DataFrame(rows, columns=[*_KEYS, *FIGURES])


def exact_interval(count: float, total: int) -> tuple[float, float]:
    """Clopper and Pearson's, at 95%."""
    low = betaincinv(count, total - count + 1, 0.025) if count else 0.0
    return low, betaincinv(count + 1, total - count, 0.975) if count < total else 1.0


def _figures(patients: pd.DataFrame) -> dict[str, Any]:
    covered = patients[patients["status"].isin([CONFIRMED, PARTIAL])]
    count, (low, high) = len(covered), exact_interval(len(covered), len(patients))
    unit = next(iter(covered["unit"].mode()), None)
    return {
        "patients": len(patients),
        "covered": count / len(patients),
        "covered_low": low,
        "covered_high": high,
        "confirmed": (patients["status"] == CONFIRMED).mean(),
        "unit": unit,
        "size": covered.loc[covered["unit"] == unit, "size"].quantile(interpolation="higher") if count else np.nan,
        "calls": patients["calls"].median(),
        "most_calls": float(patients["calls"].quantile(0.95, interpolation="higher")),
        "undone": covered["undone"].mean(),
    }


def in_ten(share: float) -> str:
    tenths = int(share * 10 + 0.5)
    return f"{ {0: 'under 1', 10: 'over 9'}.get(tenths, tenths) } in 10"


def in_words(evidence: pd.DataFrame) -> str | None:
    """Of one checkpoint's rows, in each kind of unit. It is coarse enough for an aggregate report."""
    counts = evidence.groupby(["trial_id", "label"])["status"].transform("size")
    views = [rows for _, rows in evidence[counts >= LEAST_COUNT].groupby("trial_id", sort=False)]
    sentences = []
    for rows in views:
        figures, labels = _figures(rows), rows["label"].nunique()
        usually = f", usually {counted(int(figures['size']), figures['unit'])}" if figures["covered"] >= 0.05 else ""
        by = f"By {rows['unit'].mode()[0]}, " if len(views) > 1 and rows["unit"].notna().any() else ""
        over = f" (over {labels} labels)" if labels > 1 else ""
        sentences.append(f"{by}{in_ten(figures['covered'])} flagged patients get checked evidence{usually}{over}.")
    return " ".join(map(capitalised, sentences)) or None
