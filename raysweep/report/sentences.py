"""A verdict in plain sentences, which claim no more than was tested."""

import re
from collections.abc import Iterator

import pandas as pd

from raysweep.models.capabilities import Capability
from raysweep.results.models import Model
from raysweep.results.recommendations import as_advice, by_earlier_rule, by_recommendation
from raysweep.verdict.terms import CHANCE_REASON, NO, NOT_ASKED, NOTHING, UNDECIDED, YES

_ANSWERS = (YES, NO, UNDECIDED, NOT_ASKED)
_MOST_NAMED = 5
_PHRASES = {
    "helps": ("predicts better than uniform attention", "gains little or nothing over uniform attention"),
    "matters": ("changes the output when shuffled", "can be shuffled with little effect"),
    "stable": ("is alike across seeds", "differs between seeds"),
    "unique": ("cannot usually be moved to other words", "can usually be moved to other words with the same output"),
    "plausible": ("finds the marked evidence", "misses much of the marked evidence"),
}
# Where a yes holds, and where a no does.
_SCOPES = {
    "positive": ("among notes predicted positive",) * 2,
    "negative": ("among notes predicted negative",) * 2,
    "both": ("in both predicted classes", "in at least one predicted class"),
}
_TRUST = {
    YES: "passed the test of faithfulness {}: on average, the words that it ranks first do drive the output",
    NO: "failed the test of faithfulness {}, so it should not be shown as the reason for a prediction",
    UNDECIDED: "has not been shown to be faithful, nor to be unfaithful",
    NOT_ASKED: "was not tested for faithfulness",
}


def summary(best: Model, rows: pd.DataFrame) -> str:
    """Two or three sentences on a task's best model, from its rows of `verdicts`."""
    if not best.first.is_judged:
        return f"The best model ({best.name}) does not choose between words, so there is nothing to judge."
    model = f"the best attention model ({best.name})" if best.first.trains else f"the model {best.name}"
    if rows.empty:
        return f"There is no verdict yet on {model}."
    if by_earlier_rule(rows).any():
        return f"The verdict on {model} was given by an earlier rule, which passed attention too easily. Sweep again."
    if Capability.EXPOSE_ATTENTION not in best.first.capabilities:
        return f"Questions about attention are not asked of {model}, as it exposes none."
    said = (_of_one_label if len(best.task.labels) == 1 else _of_several_labels)(model, rows)
    return (
        re.sub(r"(alike across|differs between) seeds", r"\1 prompts", said)
        if Capability.REWORD in best.first.capabilities
        else said
    )


def tally(answers: pd.Series) -> str:
    """Each answer may be followed by a mark."""
    counts = answers.value_counts()
    ordered = (marked for answer in _ANSWERS for marked in counts.index if marked.split(" (")[0] == answer)
    return answers.iloc[0] if len(answers) == 1 else ", ".join(f"{counts[answer]} {answer}" for answer in ordered)


def advice(name: str, advised: pd.DataFrame, labels: list[str]) -> Iterator[str]:
    """What a model should show, from its rows of `recommendations`."""
    rows, seeds = by_recommendation(advised), advised["seed"].nunique()
    if len(labels) == 1:
        for row in rows.itertuples():
            whose = f"{name}, seed{'s' * (',' in row.seeds)} {row.seeds}" if seeds > 1 else name
            why = f" {row.advice}" if row.recommendation == NOTHING else ""
            yield f"For {whose}: {as_advice(row.recommendation, row.holds_for)}.{why}"
    elif len(rows):
        lowest = advised[advised["seed"] == advised["seed"].min()]
        parts = (
            f"{as_advice(*how)} ({listed(list(named)) if len(named) <= _MOST_NAMED else f'{len(named)} labels'})"
            for how, named in lowest.groupby(["recommendation", "holds_for"], sort=False, dropna=False)["label"]
        )
        yield f"For {name}{f', seed {lowest.seed.iloc[0]}' * (seeds > 1)}: {'; '.join(parts)}."


def listed(items: list[str], joint: str = "and") -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])}{',' * (len(items) > 2)} {joint} {items[-1]}"


def _of_one_label(model: str, rows: pd.DataFrame) -> str:
    answers, judged = rows.set_index("question")["answer"], rows["judged"].dropna()
    if len(chance := rows.loc[_near_chance(rows["reason"]), "reason"]):
        return f"There is no verdict on {model}. {chance.iloc[0][chance.iloc[0].index(CHANCE_REASON) :]}"
    scopes = _SCOPES[judged.iloc[0]] if len(judged) else ("", "")
    # By where each finding holds.
    findings: dict[str, list[str]] = {}
    for name in ("helps", "plausible", "matters", "stable", "unique"):
        if answers[name] in (YES, NO):
            scope = "" if name in ("helps", "plausible") else scopes[answers[name] == NO]
            findings.setdefault(scope, []).append(_PHRASES[name][answers[name] == NO])
    trust = _TRUST[answers["faithful"]].format(scopes[answers["faithful"] == NO])
    sentences = [f"In {model}, attention {trust}."]
    clauses = [f"{scope} it {listed(phrases)}".lstrip() for scope, phrases in findings.items()]
    left = [f"{state}: {', '.join(answers.index[answers == state])}" for state in _ANSWERS[2:] if state in set(answers)]
    return " ".join(sentences + [f"{'; '.join(parts).capitalize()}." for parts in (clauses, left) if parts])


def _of_several_labels(model: str, rows: pd.DataFrame) -> str:
    labels, chance = rows["label"].nunique(), rows.loc[_near_chance(rows["reason"]), "label"].nunique()
    counts = rows.loc[rows["question"] == "faithful", "answer"].value_counts()
    words = {YES: "passed for", NO: "failed for", UNDECIDED: "was undecided for", NOT_ASKED: "was not run for"}
    outcomes = listed([f"{words[answer]} {counts[answer]}" for answer in _ANSWERS if answer in counts])
    judged = rows.loc[(rows["question"] == "faithful") & (rows["answer"] != NOT_ASKED), "label"].tolist()
    sentences = [
        f"In {model}, the test of attention's faithfulness {outcomes} of the {labels} labels.",
        "Attention has support as an explanation only where it passed.",
        f"For {chance} the model is not clearly better than chance, and gets no verdict.",
    ]
    sentences = sentences[: 3 if chance else 2]
    if 0 < len(judged) < labels:
        sentences.append(f"It was run for {listed(judged)}; audit.sample_labels=all runs it for every label.")
    return " ".join(sentences)


def _near_chance(reasons: pd.Series) -> pd.Series:
    return reasons.fillna("").str.contains(CHANCE_REASON)
