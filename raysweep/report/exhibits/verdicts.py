"""The six questions' answers, what to show for each checkpoint, and the leaderboard behind it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from math import nan
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

from raysweep.errors import listed
from raysweep.findings import Finding
from raysweep.report.exhibits.base import (
    GREEN,
    GREY,
    LABEL_COLUMN,
    MISSING,
    MODEL_COLUMNS,
    Cell,
    Picture,
    Table,
    bracketed,
    count,
    number,
    table,
)
from raysweep.results.decision import Decision
from raysweep.results.names import capitalised, card_name, label_name, method_name
from raysweep.results.recommendations import by_earlier_rule, marked_answers
from raysweep.results.stored import MODEL, SweepResults
from raysweep.verdict.terms import LEAST_PATIENTS, MARGINS, NO, NOT_ASKED, UNASKED, UNDECIDED, YES

_ANSWERS = (YES, NO, UNDECIDED, NOT_ASKED)
_MEANINGS = (
    "helps: it predicts better than uniform attention. matters: shuffling it changes the output. stable: other seeds "
    "attend alike. faithful: removing what it ranks first takes the prediction away, at least half as well as the best "
    "removal does. unique: no attention that avoids its top tenth gives the same output. plausible: it finds the "
    "marked evidence."
)
_EARLIER = " These rows are from version 1.0, which used no calibration and whose intervals are too narrow."
_SHARE = (
    "A share is how far deleting what a method ranks first gets from a random choice (0) towards the best deletion "
    "that any method or search found (1), in the predicted class's calibrated probability. Brackets hold 95% "
    "intervals over test patients, for that checkpoint alone."
)
_CROSS_FITTED = " Where there were no validation rows, the calibration was cross-fitted by patient on the test rows."
# Not blue and orange, which beside it mean against and for.
_LOOKS = {YES: ("passes", GREEN, "o"), UNDECIDED: ("in doubt", GREY, "s"), NO: ("fails", "black", "X")}
_LEAST_DRAWN = -0.5


def tally(answers: pd.Series) -> str:
    """Each answer may be followed by a mark."""
    counts = answers.value_counts()
    ordered = (marked for answer in _ANSWERS for marked in counts.index if marked.split(" (")[0] == answer)
    return answers.iloc[0] if len(answers) == 1 else ", ".join(f"{counts[answer]} {answer}" for answer in ordered)


def changed_margins(results: SweepResults) -> list[Finding]:
    used = results.manifest.space["margins"]
    changed = "This sweep sets the margin for “{question}” to {used}, where raysweep's own is {usual}."
    return [
        Finding("changed_margin", changed, question=question, used=f"{used[question]:g}", usual=f"{usual:g}")
        for question, usual in MARGINS.items()
        if used[question] != usual
    ]


def verdict_tables(results: SweepResults) -> Iterator[Table]:
    verdicts, who = results.verdicts.copy(), [*MODEL, "synthetic"]
    if verdicts.empty:
        return
    verdicts["answer"], asked = marked_answers(verdicts), verdicts["answer"] != NOT_ASKED
    tallies = verdicts.groupby([*who, "question"], sort=False)["answer"].agg(tally)
    yield table(
        "verdict_overview",
        "The six questions",
        f"“Yes” always favours attention, and trust needs a yes on faithful. {_MEANINGS} Several labels are counted.",
        verdicts[[*who, "seeds"]].drop_duplicates().join(tallies.unstack(), on=who),
        MODEL_COLUMNS | {column.capitalize(): attrgetter(column) for column in ("seeds", *MARGINS)},
    )
    keys = (
        ~asked,
        pd.factorize(verdicts["question"])[0],
        pd.factorize(verdicts["config_id"])[0],
    )
    yield table(
        "verdicts",
        "The evidence for each answer",
        "The answer is yes if the 95% interval is wholly above the margin, and no if wholly below. With several seeds "
        "it covers training as well as the choice of test patients; one seed speaks for that checkpoint alone. "
        f"Questions asked: {asked.sum():,}, with no correction for their number. The margins are raysweep's "
        "conventions. The estimates are: for helps, the gain in ROC AUC; for "
        "matters, the change in calibrated probability; for unique, a share of documents; and for the rest, a scale "
        "on which chance is 0 and the best is 1. Where predicted classes are judged apart, the worse is shown."
        + _EARLIER
        * bool(by_earlier_rule(verdicts).any()),
        verdicts.iloc[np.lexsort(keys)],
        MODEL_COLUMNS
        | (LABEL_COLUMN if verdicts.duplicated(["config_id", "question"]).any() else {})
        | {
            "Question": attrgetter("question"),
            "Answer": attrgetter("answer"),
            "Estimate": lambda row: bracketed(row.estimate, row.low, row.high),
            "Margin": lambda row: f"{row.margin:g}",
            "Worse class": lambda row: MISSING if pd.isna(row.predicted) else row.predicted,
            "Reason": lambda row: "" if pd.isna(row.reason) else row.reason,
        },
        anchor=lambda row: f"{row.config_id}-{row.question}",
    )


def of_best_models(results: SweepResults, evidence: Table) -> Table | None:
    """What fits a terminal: each task's best model, and with several labels only whether it is faithful."""
    best, rows = [model for model in map(results.best, results.manifest.tasks) if model], evidence.frame
    simple = rows["config_id"].isin([model.first.config_id for model in best if len(model.task.labels) == 1])
    faithful = (rows["question"] == "faithful") & rows["reason_codes"].map(lambda codes: UNASKED not in codes)
    rows = rows[simple | (faithful & rows["config_id"].isin([model.first.config_id for model in best]))]
    shown = {name: cell for name, cell in evidence.shown.items() if name != "Model"}
    return replace(evidence, title="The six questions on attention", frame=rows, shown=shown) if len(rows) else None


def leaderboard_tables(results: SweepResults) -> Iterator[Table]:
    if (board := results.leaderboard).empty:
        return
    margin, caveat = results.manifest.space["margins"]["faithful"], _CROSS_FITTED * bool(board["cross_fitted"].any())
    several = any(len(task.labels) > 1 for task in results.manifest.tasks.values())
    who: Mapping[str, Cell] = MODEL_COLUMNS | {"Seed": attrgetter("seed")} | (LABEL_COLUMN if several else {})
    yield table(
        "recommendations",
        "What to show",
        f"For each checkpoint, the cheapest method whose share is clearly over {margin:g} in every judged class, and "
        f"not clearly below the best. {_SHARE} The worse class is given. The choice was made on test patients, so the "
        f"chosen method's share may be a little flattered.{caveat}",
        results.recommendations.assign(roc_auc=_label_scores(results)),
        {
            **who,
            "ROC AUC": lambda row: number(row.roc_auc),
            "Attention's share": lambda row: number(row.attention_share),
            "Show": attrgetter("recommendation"),
            "Where predicted": lambda row: (
                MISSING if pd.isna(row.holds_for) else row.holds_for.replace("both", "either")
            ),
            "Its share": _share,
            "Why": attrgetter("advice"),
        },
        counts=("patients",),
        anchor=lambda row: f"show-{row.config_id}",
    )
    unexplained: Mapping[str, Cell] = (
        {"No explanation": lambda row: count(row.unexplained)} if board["unexplained"].any() else {}
    )
    renamed = [name for name in board["method"].unique() if name != method_name(name)]
    key = f" In full, {listed([f'{name} is {method_name(name)}' for name in renamed])}." if renamed else ""
    left_out = board[board["answer"] == NOT_ASKED].drop_duplicates(["method", "reason"]).groupby("reason")["method"]
    absent = (f" Not asked: {', '.join(methods)}. {reason}" for reason, methods in left_out)
    yield table(
        "leaderboard",
        "The leaderboard",
        f"{_SHARE} “Replaced” puts another patient's in their places, and a method passes only if it does so "
        "both ways. The limit is that best deletion's fall. A class whose limit is under half the other's has little "
        "to point at, and is not judged; where the limit is hardly over chance, there is no share. "
        "Passes of the model, and seconds beyond the prediction's own, are for one example; "
        "where methods share a pass, the first has its seconds. "
        f"“random” is a control, and should be near 0.{key}{caveat}{''.join(absent)}",
        board.drop(columns=["advice"]),
        {
            **who,
            "Predicted": lambda row: row.predicted + " (not judged)" * (not row.judged and row.answer != NOT_ASKED),
            "Method": lambda row: row.method + " (recommended)" * row.recommended,
            "Share": _share,
            "Replaced": lambda row: bracketed(row.replacement_share, row.replacement_low, row.replacement_high, 2),
            "Faithful": attrgetter("answer"),
            "Limit": lambda row: number(row.limit),
            "Patients": lambda row: count(row.patients),
            "Passes": lambda row: count(row.passes),
            "Seconds": lambda row: MISSING if pd.isna(row.seconds) else number(row.seconds, 3),
            **unexplained,
        },
        counts=("patients", "unexplained"),
    )


def _label_scores(results: SweepResults) -> list[float]:
    """The ROC AUC of each recommendation's own checkpoint and label."""
    advised = dict.fromkeys(zip(results.recommendations["trial_id"], results.recommendations["label"], strict=True))
    scores = {
        (trial.trial_id, label): roc_auc_score(truth, outputs)
        for model in results.models_and_views
        for trial, predictions in zip(model.seeds, model.column("predictions"), strict=True)
        for label, truth, outputs in zip(model.task.labels, model.test.labels.T, predictions.T, strict=True)
        if (trial.trial_id, label) in advised and 0 < truth.mean() < 1
    }
    return [scores.get(key, nan) for key in advised]


def _share(row: Any) -> str:
    return bracketed(row.share, row.low, row.high, 2)


def shares_of(decision: Decision) -> pd.DataFrame:
    """Each method's `name`, `share`, `low`, `high` and `outcome` in its worse judged class, the best first."""
    rows = []
    if choice := decision.choice:
        for method in choice.shares["method"].unique():
            if (row := choice.worse(method)) is not None and row["patients"] >= LEAST_PATIENTS:
                figures = row[["share", "low", "high"]].astype(float).round(2).to_dict()
                who = {"name": capitalised(method_name(method)), "answer": choice.answer(method)}
                rows.append(who | figures | {"is_chosen": method == choice.method, "outcome": _LOOKS[who["answer"]][0]})
    return pd.DataFrame(rows).sort_values(["share", "is_chosen"], ascending=False) if rows else pd.DataFrame()


def share_plot(name: str, results: SweepResults, decision: Decision, shares: pd.DataFrame) -> Picture | None:
    if shares.empty or not (trial := decision.card) or not (choice := decision.choice):
        return None
    model = results.marked(card_name(trial), trial.config_id)
    model += f", seed {trial.seed}" if trial.is_seeded else ""
    label = f", for {label_name(choice.label)}" * (len(decision.task.labels) > 1)
    label += f", by {trial.units.noun}" if trial.also_by else ""
    margin = results.manifest.space["margins"]["faithful"]
    return Picture(
        name=name,
        title=f"Which highlights pass: {decision.task.name}{label}",
        caption=f"{model}. Each method's share of the best deletion, with its 95% interval over test patients, in the "
        f"worse of the judged classes. It passes if that is clearly over {margin:g}, and is so too when "
        f"{choice.terms.unit}s are replaced and not deleted. The recommended method is in bold.",
        description="; ".join(
            f"{row['name']} {row['outcome']}, at {bracketed(row['share'], row['low'], row['high'], 2)}"
            for row in shares.to_dict("records")
        ),
        synthetic=decision.task.synthetic,
        draw=partial(_draw, shares, margin, capitalised(label.removeprefix(", "))[:60]),
    )


def _draw(shares: pd.DataFrame, margin: float, title: str) -> Figure:
    figure = Figure(figsize=(4.3, 0.95 + 0.2 * len(shares) + 0.2 * bool(title)), layout="constrained")
    axes, rows = figure.subplots(), shares.to_dict("records")
    for place, row in enumerate(rows):
        _, colour, marker = _LOOKS[row["answer"]]
        axes.plot([row["low"], row["high"]], [place, place], color=colour, linewidth=1.5)
        marker = "<" if row["share"] < _LEAST_DRAWN else marker
        axes.plot(max(row["share"], _LEAST_DRAWN), place, marker, color=colour, markersize=5.5, clip_on=False)
        weight = "bold" if row["is_chosen"] else "normal"
        axes.text(1.04, place, row["outcome"], va="center", weight=weight, transform=axes.get_yaxis_transform())
    axes.axvline(margin, color=GREY, linestyle="--", linewidth=0.8)
    axes.set_yticks(range(len(rows)), [row["name"][:40] for row in rows])
    for label, row in zip(axes.get_yticklabels(), rows, strict=True):
        label.set_fontweight("bold" if row["is_chosen"] else "normal")
    axes.set_xticks([0, margin, 1], ["0\nchance", f"{margin:g}\npass mark", "1\nthe best"])
    axes.set(xlim=(max(min(shares["low"].min(), 0), _LEAST_DRAWN) - 0.05, 1.03), ylim=(len(rows) - 0.5, -0.5))
    axes.set_title(title)
    return figure
