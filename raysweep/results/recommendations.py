"""What each checkpoint is advised to show, and whether the tests by retraining bear that out."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from raysweep.findings import Finding
from raysweep.results.names import model_names
from raysweep.store.manifest import Manifest
from raysweep.verdict.leaderboard import CONTROL
from raysweep.verdict.terms import EARLIER_RULE, NOT_ASKED, NOTHING, RULE, UNDECIDED, YES

CHECKPOINT = ["task", "encoder", "attention", "config_id", "trial_id", "seed", "synthetic"]
EARLIER_RULE_WARNING = Finding(
    "earlier_rule",
    "These verdicts were given by an earlier rule, whose `faithful` was too easily passed and whose intervals were too "
    "narrow. Do not quote them. Run the same raysweep.tune command again: it trains nothing, and adds what to show.",
)


def recommendations(leaderboard: pd.DataFrame) -> pd.DataFrame:
    """One row a checkpoint and label.

    Shares are those of the worse judged class, and `patients` is of the smaller. `holds_for` is the predicted class in
    which the recommended method passed, or `both`.
    """
    keys, judged = ["trial_id", "label"], leaderboard[leaderboard["judged"].astype(bool)]
    worse = judged.sort_values("share", kind="stable").drop_duplicates([*keys, "method"])
    found = judged.drop_duplicates(keys)[[*CHECKPOINT, "label", "recommendation", "advice", "cross_fitted"]]
    passed = leaderboard[leaderboard["recommended"].astype(bool) & (leaderboard["answer"] == YES)]
    classes = passed.groupby(keys)["predicted"].agg(lambda names: "both" if len(names) > 1 else names.iloc[0])
    for more in (
        classes.rename("holds_for").reset_index(),
        worse.loc[worse["recommended"].astype(bool), [*keys, "share", "low", "high", "passes"]],
        worse.loc[worse["method"] == "attention", [*keys, "share"]].rename(columns={"share": "attention_share"}),
        judged.sort_values("patients").drop_duplicates(keys)[[*keys, "patients"]],
    ):
        found = (
            found.merge(more, "left", keys)
            if len(more)
            else found.reindex(columns=found.columns.union(more.columns, sort=False))
        )
    return found.reset_index(drop=True)


def by_recommendation(advised: pd.DataFrame) -> pd.DataFrame:
    """A configuration's `seeds` that are advised alike, in one row, with the lowest of their shares."""
    groups = advised.groupby(
        [*CHECKPOINT[:4], "synthetic", "label", "recommendation", "holds_for"], sort=False, dropna=False
    )
    return groups.agg(
        seeds=("seed", lambda seeds: ", ".join(map(str, sorted(seeds)))),
        share=("share", "min"),
        attention_share=("attention_share", "min"),
        advice=("advice", "first"),
        patients=("patients", "min"),
    ).reset_index()


def as_advice(recommendation: str, holds_for: str, case: str = "note") -> str:
    if recommendation == NOTHING:
        return NOTHING
    return f"show {recommendation}" + f", on {case}s predicted {holds_for} only" * (holds_for != "both")


def holds(holds_for: str, positive: bool) -> bool:
    """Whether the advice covers a note of this predicted class."""
    return holds_for in ("both", "positive" if positive else "negative")


def by_earlier_rule(verdicts: pd.DataFrame) -> pd.Series:
    """Whether each row is a `faithful` that version 1.0 gave."""
    return (verdicts["question"] == "faithful") & (verdicts["rule"] < RULE)


def marked_answers(verdicts: pd.DataFrame) -> pd.Series:
    return verdicts["answer"].mask(by_earlier_rule(verdicts), verdicts["answer"] + f" ({EARLIER_RULE})")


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


def disagreements(agreed: pd.DataFrame, manifest: Manifest) -> Iterator[tuple[str, str]]:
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
            f"Deletion recommends {method} for {model_names(manifest)[encoder, attention]} ({seeds}), and the test "
            f"“{test}” disagrees.{whose} {lowest['reason']}",
        )
