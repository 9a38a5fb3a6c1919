"""What each checkpoint is advised to show, from its rows of the leaderboard."""

import pandas as pd

from raysweep.findings import Finding
from raysweep.verdict.terms import EARLIER_RULE, NOTHING, RULE, YES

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
