"""What each checkpoint is advised to show, from its rows of the leaderboard."""

import pandas as pd

from raysweep.verdict.terms import EARLIER_RULE, NOTHING, RULE

CHECKPOINT = ["task", "encoder", "attention", "config_id", "trial_id", "seed", "synthetic"]
EARLIER_RULE_WARNING = (
    "These verdicts were given by an earlier rule, whose `faithful` was too easily passed and whose intervals were too "
    "narrow. Do not quote them. Run the same raysweep.tune command again: it trains nothing, and adds what to show."
)


def recommendations(leaderboard: pd.DataFrame) -> pd.DataFrame:
    """One row a checkpoint and label. Shares are those of the worse judged class, and `patients` is of the smaller."""
    keys, judged = ["trial_id", "label"], leaderboard[leaderboard["judged"].astype(bool)]
    worse = judged.sort_values("share", kind="stable").drop_duplicates([*keys, "method"])
    found = judged.drop_duplicates(keys)[[*CHECKPOINT, "label", "recommendation", "advice", "cross_fitted"]]
    for more in (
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
    groups = advised.groupby([*CHECKPOINT[:4], "synthetic", "label", "recommendation"], sort=False)
    return groups.agg(
        seeds=("seed", lambda seeds: ", ".join(map(str, sorted(seeds)))),
        share=("share", "min"),
        attention_share=("attention_share", "min"),
        advice=("advice", "first"),
        patients=("patients", "min"),
    ).reset_index()


def as_advice(recommendation: str) -> str:
    return NOTHING if recommendation == NOTHING else f"show {recommendation}"


def by_earlier_rule(verdicts: pd.DataFrame) -> pd.Series:
    """Whether each row is a `faithful` that version 1.0 gave."""
    return (verdicts["question"] == "faithful") & (verdicts["rule"] < RULE)


def marked_answers(verdicts: pd.DataFrame) -> pd.Series:
    return verdicts["answer"].mask(by_earlier_rule(verdicts), verdicts["answer"] + f" ({EARLIER_RULE})")
