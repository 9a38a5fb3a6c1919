"""What each checkpoint is advised to show, and whether the tests by retraining bear that out."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from raysweep.audit.methods import method_name
from raysweep.findings import Finding
from raysweep.results.names import model_names
from raysweep.store.manifest import Manifest
from raysweep.verdict.answers import RISING
from raysweep.verdict.terms import CONTROL, EARLIER_RULE, MIXED, NO, NOT_ASKED, NOTHING, RULE, TOO_FEW, UNDECIDED, YES

CHECKPOINT = ["task", "encoder", "attention", "config_id", "trial_id", "seed", "synthetic"]
_SWEEP_AGAIN = "Run the same raysweep.tune or check command again: it trains nothing."
_EARLIER_RULES = {
    1: "whose `faithful` was too easily passed and whose intervals were too narrow. Do not quote them",
    2: "which pooled a model's seeds and had a fixed sample, and so left more undecided",
}


def earlier_rule_warnings(verdicts: pd.DataFrame) -> list[Finding]:
    given = "These verdicts were given by an earlier rule, {how}. {way}"
    rules = sorted({*verdicts["rule"]} & _EARLIER_RULES.keys())
    return [Finding("earlier_rule", given, how=_EARLIER_RULES[rule], way=_SWEEP_AGAIN) for rule in rules]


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
    return (
        f"show {recommendation}"
        if holds_for == "both"
        else f"show {recommendation}, on {case}s predicted {holds_for} only"
    )


def holds(holds_for: str, positive: bool) -> bool:
    """Whether the advice covers a note of this predicted class."""
    return holds_for in ("both", "positive" if positive else "negative")


def by_earlier_rule(verdicts: pd.DataFrame) -> pd.Series:
    return (verdicts["rule"] < RULE) & (verdicts["answer"] != NOT_ASKED)


def those(predicted: str, case: str = "patient") -> str:
    return {"positive": f"flagged {case}s", "negative": f"unflagged {case}s", "both": f"all {case}s"}[predicted]


def for_its_class(
    answer: str, predicted: str | None, holds_for: str | None, *, is_shown: bool = False, seeds: str = ""
) -> str:
    """An answer with the class that it is about. One that `is_shown` is about a highlight."""
    if answer == YES and holds_for:
        others = "; do not show it for the others" if is_shown and holds_for != "both" else ""
        return f"{YES}{seeds} for {those(holds_for)}{others}"
    if not predicted or answer not in RISING or answer == YES:
        return answer + seeds
    passed = f"; {YES} for {those(holds_for)}" if holds_for else ""
    if is_shown and answer == NO and not holds_for:
        passed = ", and it has not passed for the others"
    return f"{answer} for {those(predicted)}{passed}" if answer != TOO_FEW else f"too few {those(predicted)}{passed}"


def answers_in_words(verdicts: pd.DataFrame) -> pd.Series:
    """Each with its class, its count of seeds and any mark of an earlier rule."""
    worded = []
    for row in verdicts.astype(object).where(verdicts.notna(), None).itertuples():
        words = for_its_class(row.answer, row.predicted, row.holds_for, is_shown=row.question == "faithful")
        worst = f", and worst for {those(row.predicted)}" if row.predicted else ""
        if row.answer == MIXED:
            apart = ", for different patients" if row.seeds_yes == row.seeds else f", {NO} in {row.seeds_no:.0f}{worst}"
            words = f"{MIXED}: {YES} in {row.seeds_yes:.0f} of {row.seeds} seeds{apart}"
        elif row.seeds > 1 and row.seeds_yes is not None and row.answer == NO:
            words = f"{NO} in all {row.seeds} seeds{worst}" + (
                f"; {YES} for {those(row.holds_for)}" if row.holds_for else ""
            )
        elif row.seeds > 1 and row.seeds_yes is not None and row.answer == YES:
            seeds = f" in all {row.seeds} seeds"
            words = for_its_class(YES, None, row.holds_for, is_shown=row.question == "faithful", seeds=seeds)
        worded.append(words + (f" ({EARLIER_RULE})" if row.rule < RULE and row.answer != NOT_ASKED else ""))
    return pd.Series(worded, verdicts.index, "str")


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
        if len(areas):
            tests.append((RETRAIN, areas, "area", _NEGLIGIBLE))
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
            f"It was not run for {method_name(method)}: add `{method}` to retrain.methods."
            if measure == "area"
            else f"It cannot score {method_name(method)}.",
        )
    if pd.isna((own := rows.loc[method])["low"]):
        return NOT_ASKED, own["reason"] if pd.notna(own["reason"]) else "It gave no score."
    said = f"The {measure} of {method_name(method)} is {in_words(own)}"
    if own["high"] < least:
        found = DISAGREES, f"{said}, and should be over {least:g}."
    elif (best := rows.drop(CONTROL, errors="ignore")["low"].idxmax()) and rows["low"][best] > own[
        "high"
    ] + _NEGLIGIBLE:
        found = DISAGREES, f"{said}, clearly under that of {method_name(best)}, {in_words(rows.loc[best])}."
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
        seeds = f"seed{'s' if len(rows) > 1 else ''} {', '.join(map(str, sorted(rows['seed'])))}"
        lowest = rows.loc[rows["seed"].idxmin()]
        whose = f" For seed {lowest['seed']}:" if rows["reason"].nunique() > 1 else ""
        yield (
            task,
            f"Deletion recommends {method_name(method)} for {model_names(manifest)[encoder, attention]} ({seeds}), "
            f"and the test “{test}” disagrees.{whose} {lowest['reason']}",
        )
