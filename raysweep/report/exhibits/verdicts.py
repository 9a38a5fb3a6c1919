"""The six questions' answers, what to show for each checkpoint, and the leaderboard behind it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from raysweep.audit.methods import method_name
from raysweep.errors import listed
from raysweep.findings import Finding
from raysweep.jobs.statements import LABEL
from raysweep.report.exhibits import cells
from raysweep.report.exhibits.base import GREEN, GREY, Picture, Table, table
from raysweep.results.choices import Choice
from raysweep.results.decision import Decision
from raysweep.results.names import capitalised, label_name
from raysweep.results.performance import label_scores
from raysweep.results.recommendations import by_earlier_rule, marked_answers, those
from raysweep.results.statements import ENTAILED, NOT_TRUTH, PROXY
from raysweep.results.stored import MODEL, SweepResults
from raysweep.store.entries import CUSTOM_ATTENTION
from raysweep.verdict.terms import AT_MARGIN, FIRST_LOOK, MARGINS, MIXED, NO, NOT_ASKED, TOO_FEW, UNDECIDED, YES

_ANSWERS = (YES, NO, MIXED, AT_MARGIN, UNDECIDED, TOO_FEW, NOT_ASKED)
_SHARE = (
    "A share is how far deleting what a method ranks first gets from a random choice (0) towards the best deletion "
    "that any method or search found (1), in the predicted class's calibrated probability. Brackets hold 95% "
    "intervals over patients, for that checkpoint alone."
)
_EARLIER = " Rows that are marked are from an earlier version, whose rule differed."
_CROSS_FITTED = " Where there were no validation rows, the calibration was cross-fitted by patient on the test rows."
_OF_STATEMENTS = " For generated text, the fall is in a statement's log probability, as its top 1, 2 and 3 units go."
_OUTCOMES = {YES: "passes", NO: "fails", AT_MARGIN: "at the mark"}
# Not blue and orange, which beside it mean against and for.
_LOOKS = {YES: (GREEN, "o"), NO: ("black", "X")}
_LEAST_DRAWN = -0.5


def changed_margins(results: SweepResults) -> list[Finding]:
    used = results.manifest.space["margins"]
    changed = "This sweep sets the margin for “{question}” to {used}, where raysweep's own is {usual}."
    return [
        Finding("changed_margin", changed, question=question, used=f"{used[question]:g}", usual=f"{usual:g}")
        for question, usual in MARGINS.items()
        if used[question] != usual
    ]


def tally(answers: pd.Series, order: Sequence[str] | None = _ANSWERS) -> str:
    if len(answers) == 1:
        return answers.iloc[0]
    counts = answers.value_counts()
    return ", ".join(
        f"{counts[answer]} {answer}" for answer in (counts.index if order is None else order) if answer in counts
    )


def verdict_tables(results: SweepResults) -> Iterator[Table]:
    if (stored := results.verdicts).empty:
        return
    verdicts, who = stored.assign(answer=marked_answers(stored)), [*MODEL, "synthetic"]
    order = verdicts["answer"].iloc[stored["answer"].map(_ANSWERS.index).argsort()].unique()
    tallies = verdicts.groupby([*who, "question"], sort=False)["answer"].agg(tally, order)
    labels = stored.groupby("config_id")["label"].unique()

    def overview(question: str) -> cells.Column:
        def cell(row: cells.Row) -> str:
            only, *others = labels[row["config_id"]]
            return row[question] if others else results.verdict_in_words({**row, "question": question, "label": only})

        return cell

    yield table(
        "verdict_overview",
        "The six questions",
        "“Yes” always favours attention, and trust needs a yes on faithful. helps: it predicts better than uniform "
        "attention. matters: shuffling it changes the output. stable: other seeds or prompts highlight alike. "
        "faithful: removing what it ranks first takes the prediction away, at least half as well as the best removal "
        "does. unique: no attention that avoids its top tenth gives the same output. plausible: it finds the marked "
        "evidence. Several labels are counted.",
        verdicts[[*who, "seeds"]].drop_duplicates().join(tallies.unstack(), on=who),
        cells.identity(results, by_unit=True)
        | {"Seeds": cells.text("seeds")}
        | {name.capitalize(): overview(name) for name in MARGINS},
    )
    asked = stored["answer"] != NOT_ASKED
    keys = ~asked, pd.factorize(verdicts["question"])[0], pd.factorize(verdicts["config_id"])[0]
    earlier = _EARLIER if by_earlier_rule(stored).any() else ""
    yield table(
        "verdicts",
        "The evidence for each answer",
        "The answer is yes if the estimate is clearly above the margin, and no if clearly below. Helps and stable are "
        "about a configuration, and their intervals cover training. The others are answered for each checkpoint and "
        "counted: the estimate is their mean, and the interval spans theirs. "
        f"Questions asked: {asked.sum():,}, with no correction for their number. The margins are raysweep's "
        "conventions. The estimates are: for helps, the gain in ROC AUC; for matters, the change in calibrated "
        "probability; for unique, a share of examples; and for the rest, a scale on which chance is 0 and the best "
        f"is 1. Where predicted classes are judged apart, the worse is shown.{earlier}",
        verdicts.iloc[np.lexsort(keys)],
        {
            **cells.identity(results, by_label=verdicts.duplicated(["config_id", "question"]).any(), by_unit=True),
            "Question": cells.text("question"),
            "Answer": results.verdict_in_words,
            "Estimate": cells.bounded("estimate", 3),
            "Margin": cells.formatted("margin", "g"),
            "Reason": cells.text("reason", missing=""),
        },
        anchor=lambda row: f"{row['config_id']}-{row['question']}",
    )


def leaderboard_tables(results: SweepResults) -> Iterator[Table]:
    if (board := results.leaderboard).empty:
        return
    margin = results.manifest.space["margins"]["faithful"]
    caveat = _CROSS_FITTED if board["cross_fitted"].any() else ""
    caveat += _OF_STATEMENTS if results.manifest.generated else ""
    who, scores = cells.identity(results, by_seed=True, by_label=True, by_unit=True), label_scores(results)
    advised = zip(results.recommendations["trial_id"], results.recommendations["label"], strict=True)
    yield table(
        "recommendations",
        "What to show",
        f"For each checkpoint, the cheapest method whose share is clearly over {margin:g} in every judged class, and "
        f"not clearly below the best. {_SHARE} The worse class is given. The choice was made on the same patients, "
        f"so the chosen method's share may be a little flattered.{caveat}",
        results.recommendations.assign(roc_auc=[scores.get(key, np.nan) for key in advised]),
        {
            **who,
            "Show": cells.method("recommendation"),
            "For": lambda row: (
                those(row["holds_for"]) if _has_classes(row) and pd.notna(row["holds_for"]) else cells.MISSING
            ),
            "Its share": cells.bounded("share"),
            "Attention's share, by deletion": cells.number("attention_share"),
            "ROC AUC": cells.number("roc_auc"),
            "Why": cells.text("advice", missing=""),
        },
        counts=("patients",),
        anchor=lambda row: f"show-{row['config_id']}",
    )
    renamed = [name for name in board["method"].unique() if name != method_name(name)]
    key = (
        f" In files and commands, {listed([f'{method_name(name)} is {name}' for name in renamed])}." if renamed else ""
    )
    left_out = board[board["answer"] == NOT_ASKED].drop_duplicates(["method", "reason"]).groupby("reason")["method"]
    absent = "".join(f" Not asked: {', '.join(map(method_name, methods))}. {reason}" for reason, methods in left_out)
    yield table(
        "leaderboard",
        "The leaderboard",
        f"{_SHARE} Each method is audited on more patients until the advice is known, and one that has failed on no "
        "more. “Replaced” puts another patient's in their places, and a method passes only if it does so both "
        "ways. The limit is that best deletion's fall. A class whose limit is under half the other's has little to "
        "point at, and is not judged; where the limit is hardly over chance, there is no share. Passes of the model, "
        "and seconds beyond the prediction's own, are for one example; where methods share a pass, the first has its "
        f"seconds. “random” is a control, and should be near 0.{key}{caveat}{absent}",
        board.drop(columns=["advice"]),
        {
            **who,
            "Predicted": _predicted,
            "Method": cells.method(),
            "Advised": lambda row: "yes" if row["recommended"] else "no",
            "Share": cells.bounded("share"),
            "Replaced": cells.bounded("replacement_share", low="replacement_low", high="replacement_high"),
            **({"Over word overlap": cells.interval("over_overlap", 2)} if board["over_overlap"].notna().any() else {}),
            "Faithful": cells.text("answer"),
            "Limit": cells.number("limit"),
            "Patients": cells.count("patients"),
            "Passes": cells.count("passes"),
            "Seconds": cells.number("seconds", 3),
            **({"No explanation": cells.count("unexplained")} if board["unexplained"].any() else {}),
        },
        counts=("patients", "unexplained"),
    )


def subgroup_tables(results: SweepResults) -> Iterator[Table]:
    if results.subgroup_leaderboard.empty:
        return
    advised = results.recommendations.set_index(["trial_id", "label"])["recommendation"].rename("advised")
    board = results.subgroup_leaderboard.join(advised, ["trial_id", "label"])
    is_attention = board["judged"].astype(bool) & (board["method"] == "attention")
    if (board := board[is_attention | (board["method"] == board["advised"])]).empty:
        return
    yield table(
        "subgroup_leaderboard",
        "In each subgroup",
        f"Attention, and the method that is advised for everyone. A level with {FIRST_LOOK} patients in an advised "
        "class is audited until that method's answer is known. A no allows for the number of levels. The ROC AUC "
        "is of the level's test patients.",
        board.drop(columns=["advice", "advised"]),
        {
            **cells.identity(results, by_seed=True, by_label=True, by_unit=True),
            "Subgroup": lambda row: f"{row['subgroup']}: {row['level']}",
            "ROC AUC": cells.number("roc_auc"),
            "Predicted": _predicted,
            "Method": cells.method(),
            "Share": cells.bounded("share"),
            "Faithful": cells.text("answer"),
            "Patients": cells.count("patients"),
        },
        counts=("patients", "unexplained"),
    )


def coverage_tables(results: SweepResults) -> Iterator[Table]:
    if len(covered := results.evidence_coverage):
        yield table(
            "evidence_coverage",
            "Checked evidence, patient by patient",
            "Of a sample of flagged test patients, the share for whom a small set was found and passed every test, "
            "with its 95% interval. For those who are confirmed, the flag goes without it; for the rest, the risk "
            "falls halfway to the threshold. The size is the median. Calls are of the model, besides the ranking, and "
            "the most is for 95% of patients. “Undone” is the share of fresh stand-ins that do not lower the risk so.",
            covered,
            {
                **cells.identity(results, by_seed=True, by_label=True),
                "Patients": cells.count("patients"),
                "Get evidence": cells.bounded("covered", low="covered_low", high="covered_high"),
                "Confirmed": cells.number("confirmed"),
                "Unit": cells.text("unit"),
                "Size": cells.count("size"),
                "Calls": cells.count("calls"),
                "Most calls": cells.count("most_calls"),
                "Undone": cells.number("undone"),
            },
            counts=("patients",),
        )


def statement_tables(results: SweepResults) -> Iterator[Table]:
    if len(frame := results.statement_summary):
        shares = {"Have a source": "traced", "Cited": "cited", "Citations used": "used", "Doubted": "doubted"}
        counts = {"Patients": "patients", "Statements": "statements", "Citations": "citations", "Checked": "checked"}
        yield table(
            "statements",
            "Statements and their sources",
            "A statement has a source if it is clearly likelier with some passage than without, both within the whole "
            "source and alone. A citation is used if it is such a passage. “All used” is the share of cited statements "
            "with no idle citation, as a mean over patients. “Doubted” is the share of those that were "
            f"checked for which an entailment model gives under {ENTAILED:g}, and is advice only. {NOT_TRUTH} {PROXY}",
            frame,
            cells.identity(results)
            | {heading: cells.count(name) for heading, name in counts.items()}
            | {heading: cells.formatted(name, ".0%") for heading, name in shares.items()}
            | {"All used": cells.interval("sound", 2)},
            counts=(*counts.values(), "visits"),
        )


def _has_classes(row: cells.Row) -> bool:
    return (row["label"], row["attention"]) != (LABEL, CUSTOM_ATTENTION)


def _predicted(row: cells.Row) -> str:
    if not _has_classes(row):
        return cells.MISSING
    return row["predicted"] if row["judged"] or row["answer"] == NOT_ASKED else f"{row['predicted']} (not judged)"


@dataclass(frozen=True)
class Share:
    """A method's, in its worse judged class."""

    method: str
    estimate: float
    low: float
    high: float
    answer: str
    is_chosen: bool
    is_replaced: bool
    """Whether these are its figures by replacement, which keep it from passing."""

    @property
    def outcome(self) -> str:
        return _OUTCOMES.get(self.answer, "in doubt")

    def in_words(self) -> tuple[str, str, str]:
        how = ", by replacement" if self.is_replaced else ""
        return self.method, cells.bracketed(self.estimate, self.low, self.high) + how, self.outcome


def charts_of(decision: Decision) -> dict[str, list[Share]]:
    """For the leading label in each kind of unit, by whom and what they are of."""
    leading = decision.choice
    alike = [one for one in decision.choices if leading and one.label == leading.label and not one.obstacle]
    return {scope: shares for scope, shares in (_chart(decision, one) for one in alike) if shares}


def _chart(decision: Decision, choice: Choice) -> tuple[str, list[Share]]:
    shares = []
    for method in choice.shares["method"].unique():
        if (row := choice.worse(method)) is not None and row["patients"] >= FIRST_LOOK:
            estimate, low, high = row[["share", "low", "high"]].astype(float)
            flags = method == choice.method, row["is_replaced"]
            shares.append(Share(method_name(method), estimate, low, high, choice.answer(method), *flags))
    scope = [f"for {label_name(choice.label)}"] if len(decision.task.labels) > 1 else []
    if decision.card and len(judged := choice.shares["predicted"].unique()) == 1:
        scope.append(f"for {those(judged[0])} only")
    scope += [f"by {choice.terms.unit}"] if choice.terms.unit != "word" else []
    return ", ".join(scope), sorted(shares, key=lambda share: (round(share.estimate, 2), share.is_chosen), reverse=True)


def share_plots(results: SweepResults, decisions: Sequence[Decision]) -> Iterator[Picture]:
    margin = results.manifest.space["margins"]["faithful"]
    for place, decision in enumerate(decisions, start=1):
        for number, (scope, shares) in enumerate(charts_of(decision).items(), start=1):
            yield Picture(
                f"shares{place}" if number == 1 else f"shares{place}_{number}",
                f"Which highlights pass: {', '.join(filter(None, [decision.task.name, scope]))}",
                f"{results.checkpoint_name(decision.card) if decision.card else decision.model}. Each method's share "
                "of the best deletion, with its 95% interval over patients, in the worse of the judged classes. It "
                f"passes if that is clearly over {margin:g}, and is so too when its units are replaced and not "
                "deleted; one that does not pass has the lower of the two. The advised method is in bold.",
                decision.task.synthetic,
                description="; ".join(
                    f"{name} {outcome}, at {at}" for name, at, outcome in map(Share.in_words, shares)
                ),
                draw=partial(_draw_shares, shares, margin, capitalised(scope)[:60]),
            )


def _draw_shares(shares: list[Share], margin: float, title: str) -> Figure:
    lines = len(shares) + 1 if title else len(shares)
    figure = Figure(figsize=(4.3, 0.95 + 0.2 * lines), layout="constrained")
    axes = figure.subplots()
    axes.set_yticks(range(len(shares)), [share.method[:40] for share in shares])
    for place, (share, label) in enumerate(zip(shares, axes.get_yticklabels(), strict=True)):
        colour, marker = _LOOKS.get(share.answer, (GREY, "s"))
        axes.plot([share.low, share.high], [place, place], color=colour, linewidth=1.5)
        marker = "<" if share.estimate < _LEAST_DRAWN else marker
        axes.plot(max(share.estimate, _LEAST_DRAWN), place, marker, color=colour, markersize=5.5, clip_on=False)
        weight = "bold" if share.is_chosen else "normal"
        label.set_fontweight(weight)
        axes.text(1.04, place, share.outcome, va="center", weight=weight, transform=axes.get_yaxis_transform())
    axes.axvline(margin, color=GREY, linestyle="--", linewidth=0.8)
    axes.set_xticks([0, margin, 1], ["0\nchance", f"{margin:g}\npass mark", "1\nthe best"])
    least = max(np.nanmin([0, *(share.low for share in shares)]), _LEAST_DRAWN)
    axes.set(xlim=(least - 0.05, 1.03), ylim=(len(shares) - 0.5, -0.5), title=title)
    return figure
