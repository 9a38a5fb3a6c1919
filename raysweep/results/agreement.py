"""Whether the tests by retraining bear out the method that deletion recommends."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from raysweep.results.names import model_name
from raysweep.results.recommendations import CHECKPOINT
from raysweep.verdict.leaderboard import CONTROL
from raysweep.verdict.terms import NOT_ASKED, NOTHING, UNDECIDED

AGREES, DISAGREES = "agrees", "disagrees"
RETRAIN = "remove and retrain"
_COLUMNS = [*CHECKPOINT, "label", "recommendation", "test", "answer", "reason"]
_CHECKPOINT = ["config_id", "seed", "label"]  # not the trial_id, as one fold is tested for all
_NEGLIGIBLE = 0.05
_LEAST_PRECISION = 0.5


def agreement(advised: pd.DataFrame, shortcuts: pd.DataFrame, retrain: pd.DataFrame) -> pd.DataFrame:
    """One row for each checkpoint that is advised to show something, and each test that was run on its label."""
    rows = []
    for one in advised[advised["recommendation"] != NOTHING].to_dict("records"):
        planted = shortcuts[shortcuts[_CHECKPOINT].eq([one[key] for key in _CHECKPOINT]).all(axis=1)]
        areas = retrain[(retrain["config_id"] == one["config_id"]) & (retrain["label"] == one["label"])]
        tests = [
            (f"planted {kind}", its, "precision", _LEAST_PRECISION) for kind, its in planted.groupby("kind", sort=False)
        ]
        tests += [(RETRAIN, areas, "area", _NEGLIGIBLE)] * bool(len(areas))
        for name, its, measure, least in tests:
            answer, reason = _judged(one["recommendation"], its, measure, least)
            rows.append(one | {"test": name, "answer": answer, "reason": reason})
    return pd.DataFrame(rows, columns=_COLUMNS)


def _judged(method: str, rows: pd.DataFrame, measure: str, least: float) -> tuple[str, str]:
    def in_words(row: Any) -> str:
        return f"{row[measure]:.2f} ({row['low']:.2f} to {row['high']:.2f})"

    if method not in (rows := rows.set_index("method")).index:
        return (
            NOT_ASKED,
            f"It was not run for {method}: add that to retrain.methods."
            if measure == "area"
            else f"It cannot score {method}.",
        )
    if pd.isna((own := rows.loc[method])["low"]):
        return NOT_ASKED, own["reason"] if pd.notna(own["reason"]) else "It gave no score."
    said = f"The {measure} of {method} is {in_words(own)}"
    if own["high"] < least:
        found = DISAGREES, f"{said}, and should be over {least:g}."
    elif (best := rows.drop(CONTROL, errors="ignore")["low"].idxmax()) and rows["low"][best] > own[
        "high"
    ] + _NEGLIGIBLE:
        found = DISAGREES, f"{said}, clearly under that of {best}, {in_words(rows.loc[best])}."
    else:
        found = (AGREES, f"{said}.") if own["low"] > least else (UNDECIDED, f"{said}, and should be over {least:g}.")
    if found[0] != AGREES and own.get("leaks"):
        return UNDECIDED, f"{found[1]} But its masks carry the label, which lowers an area."
    return found


def disagreements(agreed: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """A task and a sentence, for each model and test."""
    against = agreed[agreed["answer"] == DISAGREES]
    for (task, encoder, attention, method, test), rows in against.groupby(
        ["task", "encoder", "attention", "recommendation", "test"], sort=False
    ):
        seeds = f"seed{'s' * (len(rows) > 1)} {', '.join(map(str, sorted(rows['seed'])))}"
        lowest = rows.loc[rows["seed"].idxmin()]
        whose = f" For seed {lowest['seed']}:" if rows["reason"].nunique() > 1 else ""
        yield (
            task,
            f"Deletion recommends {method} for {model_name(encoder, attention)} ({seeds}), and the test "
            f"“{test}” disagrees.{whose} {lowest['reason']}",
        )
