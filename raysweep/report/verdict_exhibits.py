"""The six questions: their answers in tables, and in plain sentences."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from raysweep.report.exhibits import MISSING, Table, number, table, task_name
from raysweep.report.names import MODEL_COLUMNS, model_name
from raysweep.report.results import MODEL, Results
from raysweep.verdict.terms import CHANCE_REASON, MARGINS, NO, NOT_ASKED, UNDECIDED, YES

_ANSWERS = (YES, NO, UNDECIDED, NOT_ASKED)
_MEANINGS = (
    "helps: it predicts better than uniform attention. matters: shuffling it changes the output. stable: other seeds "
    "attend alike. faithful: deleting what it ranks first changes the output, as it does for the best gradient or "
    "deletion method. unique: no attention that avoids its top tenth gives the same output. plausible: it finds the "
    "marked evidence."
)
_PHRASES = {
    "helps": ("predicts better than uniform attention", "gains little or nothing over uniform attention"),
    "matters": ("changes the output when shuffled", "can be shuffled with little effect"),
    "stable": ("is alike across seeds", "differs between seeds"),
    "unique": ("cannot usually be moved to other words", "can usually be moved to other words with the same output"),
    "plausible": ("finds the marked evidence", "misses much of the marked evidence"),
}
_SCOPES = {
    "positive": "among notes predicted positive",
    "negative": "among notes predicted negative",
    "both": "in the worse of the two predicted classes",
}
_TRUST = {
    YES: "passed the test of faithfulness {}: on average, the words that it ranks first do drive the output",
    NO: "failed the test of faithfulness {}, so it should not be shown as the reason for a prediction",
    UNDECIDED: "has not been shown to be faithful, nor to be unfaithful",
    NOT_ASKED: "was not tested for faithfulness",
}


def best_models(results: Results) -> pd.DataFrame:
    """For each task, the verdict rows of the model that does best on validation. Learned attention comes first."""
    judged = results.trials[results.trials["config_id"].isin(results.verdicts["config_id"])]
    merits = judged.groupby(MODEL, sort=False)["validation_roc_auc"].mean().reset_index()
    merits["learned"] = merits["attention"] != "logodds"
    best = merits.sort_values(["learned", "validation_roc_auc"], ascending=False, kind="stable").drop_duplicates("task")
    return results.verdicts[results.verdicts["config_id"].isin(best["config_id"])]


def summaries(results: Results) -> Iterator[tuple[str, str]]:
    """Each task's name, and two or three sentences on its best model."""
    for _, rows in best_models(results).groupby("task", sort=False):
        first = next(rows.itertuples())
        kind = "fixed" if first.attention == "logodds" else "learned"
        model = f"the best model with {kind} attention ({model_name(first.encoder, first.attention)})"
        yield task_name(first), (_of_one_label if rows["label"].nunique() == 1 else _of_several_labels)(model, rows)


def _of_one_label(model: str, rows: pd.DataFrame) -> str:
    answers, judged = rows.set_index("question")["answer"], rows["judged"].dropna()
    if len(chance := rows.loc[_near_chance(rows["reason"]), "reason"]):
        return f"There is no verdict on {model}. {chance.iloc[0][chance.iloc[0].index(CHANCE_REASON) :]}"
    scope = _SCOPES[judged.iloc[0]] if len(judged) else ""

    def found(*questions: str) -> list[str]:
        return [_PHRASES[name][answers[name] == NO] for name in questions if answers[name] in (YES, NO)]

    sentences = [f"In {model}, attention {_TRUST[answers['faithful']].format(scope)}."]
    overall, by_class = found("helps", "plausible"), found("matters", "stable", "unique")
    clauses = [f"it {_listed(overall)}"] if overall else []
    clauses += [f"{scope} it {_listed(by_class)}"] if by_class else []
    left = [f"{state}: {', '.join(answers.index[answers == state])}" for state in _ANSWERS[2:] if state in set(answers)]
    return " ".join(sentences + [f"{'; '.join(parts).capitalize()}." for parts in (clauses, left) if parts])


def _of_several_labels(model: str, rows: pd.DataFrame) -> str:
    labels, chance = rows["label"].nunique(), rows.loc[_near_chance(rows["reason"]), "label"].nunique()
    counts = rows.loc[rows["question"] == "faithful", "answer"].value_counts()
    words = {YES: "passed for", NO: "failed for", UNDECIDED: "was undecided for", NOT_ASKED: "was not run for"}
    outcomes = _listed([f"{words[answer]} {counts[answer]}" for answer in _ANSWERS if answer in counts])
    sentences = [
        f"In {model}, the test of attention's faithfulness {outcomes} of the {labels} labels.",
        "Attention has support as an explanation only where it passed.",
        f"For {chance} the model is not clearly better than chance, and gets no verdict.",
    ]
    return " ".join(sentences[: 3 if chance else 2])


def _near_chance(reasons: pd.Series) -> pd.Series:
    return reasons.fillna("").str.contains(CHANCE_REASON)


def _listed(items: list[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])}{',' * (len(items) > 2)} and {items[-1]}"


def changed_margins(results: Results) -> list[str]:
    used = results.manifest.space.get("margins", MARGINS)
    return [
        f"This sweep sets the margin for “{question}” to {used[question]:g}, where raysweep's own is {usual:g}."
        for question, usual in MARGINS.items()
        if used[question] != usual
    ]


def verdict_tables(results: Results) -> Iterator[Table]:
    verdicts = results.verdicts
    if verdicts.empty:
        return
    tallies = verdicts.groupby([*MODEL, "synthetic", "question"], sort=False)["answer"].agg(_tally)
    overview = (
        verdicts[[*MODEL, "synthetic", "seeds"]].drop_duplicates().join(tallies.unstack(), on=[*MODEL, "synthetic"])
    )
    yield table(
        "verdict_overview",
        "The six questions",
        f"“Yes” always favours attention, and trust needs a yes on faithful. {_MEANINGS} Several labels are counted.",
        overview,
        MODEL_COLUMNS | {column.capitalize(): partial(_cell, column) for column in ("seeds", *MARGINS)},
    )
    yield _evidence("The evidence for each answer", verdicts)


def of_best_models(results: Results) -> Table | None:
    """What fits a terminal: each task's best model, on the labels that were sampled."""
    best = best_models(results)
    asked = best.loc[(best["question"] == "faithful") & (best["answer"] != NOT_ASKED), ["config_id", "label"]]
    rows = best.merge(asked)
    if rows.empty:
        return None
    whole = _evidence("The evidence on each task's best model", rows)
    return replace(whole, shown={name: cell for name, cell in whole.shown.items() if name != "Model"})


def _evidence(title: str, verdicts: pd.DataFrame) -> Table:
    return table(
        "verdicts",
        title,
        "The answer is yes if the 95% interval, over test patients and seeds, is wholly above the margin, and no if "
        "wholly below. The margins are raysweep's conventions. Where predicted classes are judged apart, the worse "
        "one is shown.",
        verdicts,
        MODEL_COLUMNS
        | ({"Label": lambda row: row.label} if verdicts.duplicated(["config_id", "question"]).any() else {})
        | {
            "Question": lambda row: row.question,
            "Answer": lambda row: row.answer,
            "Estimate (interval)": estimate_with_interval,
            "Margin": lambda row: f"{row.margin:g}",
            "Predicted": lambda row: MISSING if pd.isna(row.predicted) else row.predicted,
            "Reason": lambda row: "" if pd.isna(row.reason) else row.reason,
        },
    )


def estimate_with_interval(row: Any) -> str:
    if pd.isna(row.estimate):
        return MISSING
    return f"{number(row.estimate, 3)} ({number(row.low, 3)} to {number(row.high, 3)})"


def _cell(column: str, row: Any) -> str:
    return getattr(row, column)


def _tally(answers: pd.Series) -> str:
    counts = answers.value_counts()
    return answers.iloc[0] if len(answers) == 1 else ", ".join(f"{counts[a]} {a}" for a in _ANSWERS if a in counts)
