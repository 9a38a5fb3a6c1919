"""The best model's leaderboard, as a plot."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from raysweep.report.exhibits.base import GREEN, GREY, Picture, bracketed
from raysweep.results.decision import Decision
from raysweep.results.names import capitalised, card_name, label_name, method_name
from raysweep.results.stored import SweepResults
from raysweep.verdict.terms import LEAST_PATIENTS, NO, UNDECIDED, YES

# Not blue and orange, which beside it mean against and for.
_LOOKS = {YES: ("passes", GREEN, "o"), UNDECIDED: ("in doubt", GREY, "s"), NO: ("fails", "black", "X")}
_LEAST_DRAWN = -0.5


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
