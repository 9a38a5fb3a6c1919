"""What one checkpoint may show for one label, as an instruction and its reason, in a clinician's words."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from raysweep.cards.card import Card
from raysweep.errors import counted, listed
from raysweep.results.frames import Results
from raysweep.results.names import Terms, capitalised, label_name, method_name
from raysweep.verdict.terms import AT_CHANCE, COVERAGE, FEW_PATIENTS, NO, NOTHING, REVERSED, UNDECIDED, YES

FEW, _MOST_NAMED = 4, 25  # names in a headline, and in a list
_READ = ["task", "trial_id", "label", "method", "predicted", "judged", "answer", "share", "low", "high", "patients"]
_READ += ["recommendation", "advice", "advice_codes"]
_OBSTACLES = {
    REVERSED: "The model predicts the opposite of the labels, so they may be reversed.",
    AT_CHANCE: "The model does not clearly predict better than chance, so there is nothing to explain.",
    FEW_PATIENTS: "There are too few test patients to tell whether any highlight can be trusted.",
}


@dataclass(frozen=True, kw_only=True)
class Choice:
    label: str
    terms: Terms
    method: str | None
    holds_for: str | None
    attention: str | None
    """Its answer in this checkpoint. None where there is no attention that prefers one unit to another."""
    attention_holds_for: set[str]
    """The predicted classes in which it passed."""
    or_attention: bool
    """Whether attention may be shown wherever `method` may, in this checkpoint and by the verdict over seeds."""
    advice: str
    """The stored reason."""
    codes: Collection[str]
    shares: pd.DataFrame
    """Its rows of the leaderboard, in the judged classes."""

    @classmethod
    def of(cls, rows: pd.DataFrame, terms: Terms, *, is_judged: bool, verdict: str | None) -> "Choice":
        """From a checkpoint's rows of the leaderboard for one label, and its model's answer on `faithful`."""
        cells, judged = rows.to_dict("records"), rows[rows["judged"].astype(bool)]
        first, passed = cells[0], [row for row in cells if row["answer"] == YES]
        method = None if first["recommendation"] == NOTHING else first["recommendation"]
        own, attentions = (
            {row["predicted"] for row in passed if row["method"] == name} for name in (method, "attention")
        )
        attention = _worse_answer(judged, "attention") if is_judged else None
        return cls(
            label=first["label"],
            terms=terms,
            method=method,
            holds_for="both" if len(own) > 1 else next(iter(own), None),
            attention=attention,
            attention_holds_for=attentions if is_judged else set(),
            or_attention=attention == verdict == YES and own <= attentions,
            advice=first["advice"],
            codes=list(first["advice_codes"]),
            shares=judged,
        )

    @property
    def instruction(self) -> str:
        if self.method is None:
            return NOTHING
        what = method_name(self.method)
        if self.method != "attention":
            what += (
                " or attention" if self.or_attention else ", not attention" if self.attention in (NO, UNDECIDED) else ""
            )
        return (
            f"show {what}"
            if self.holds_for == "both"
            else f"show {what}, and only for {self.those(str(self.holds_for))}"
        )

    def those(self, predicted: str) -> str:
        return f"{self.terms.case}s that the model {'flags' if predicted == 'positive' else 'does not flag'}"

    @property
    def reason(self) -> str:
        units = f"{self.terms.unit}s"
        if self.method is None:
            if found := self.obstacle:
                return found
            if set(self.shares["answer"]) == {NO}:
                return f"Every way of highlighting that was tried misses the {units} that drive the prediction."
            return f"No way of highlighting has been shown to find the {units} that drive the prediction."
        name = method_name(self.method)
        if self.attention == NO:
            return f"Attention misses much of what drives the prediction; the {units} picked by {name} do drive it."
        if self.attention == UNDECIDED:
            return f"The {units} picked by {name} do drive the prediction; that is not established for attention."
        by = "either" if self.or_attention and self.method != "attention" else name
        return f"The {units} picked by {by} do drive the prediction: removing them takes much of it away."

    @property
    def caveat(self) -> str | None:
        """On a supplied explanation that was judged on only some of the notes."""
        return next(
            (f"The file of {self.method} covers {part}" for code, part in COVERAGE.items() if code in self.codes), None
        )

    @property
    def obstacle(self) -> str | None:
        """Why no method could get an answer."""
        return next((words for code, words in _OBSTACLES.items() if code in self.codes and not self.method), None)

    def answer(self, method: str) -> str:
        return _worse_answer(self.shares, method) or UNDECIDED

    def worse(self, method: str | None) -> pd.Series | None:
        """A method's row in the judged class where its share is lower."""
        rows = self.shares[self.shares["method"] == method].dropna(subset="share").sort_values("share")
        return rows.iloc[0] if len(rows) else None


def choices_of(results: Results, card: Card) -> list[Choice]:
    """One for each label that was tested."""
    board, verdicts = results.leaderboard[_READ], results.verdicts[["config_id", "question", "label", "answer"]]
    faithful = verdicts[(verdicts["config_id"] == card.config_id) & (verdicts["question"] == "faithful")]
    answers = dict(zip(faithful["label"], faithful["answer"], strict=True))
    terms = Terms.of(results.manifest.task(card.task), card)
    own = board[(board["trial_id"] == card.trial_id) & (board["task"] == card.task)].astype(object)
    return [
        Choice.of(rows, terms, is_judged=card.is_judged, verdict=answers.get(label))
        for label, rows in own.groupby("label", sort=False)
    ]


def by_instruction(choices: list[Choice]) -> dict[str, list[str]]:
    """The labels under each."""
    groups: dict[str, list[str]] = defaultdict(list)
    for choice in choices:
        groups[choice.instruction].append(choice.label)
    return groups


def instructions(choices: list[Choice], *, name_labels: bool) -> list[str]:
    return [
        f"For {named(labels)}, {instruction}." if name_labels else f"{capitalised(instruction)}."
        for instruction, labels in by_instruction(choices).items()
    ]


def named(labels: list[str], most: int = _MOST_NAMED) -> str:
    names = [label_name(label) for label in labels]
    return listed(names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} more"])


def _worse_answer(judged: pd.DataFrame, method: str) -> str | None:
    answers = {answer for name, answer in zip(judged["method"], judged["answer"], strict=True) if name == method}
    return next((answer for answer in (NO, UNDECIDED, YES) if answer in answers), None)


def instruction_for_labels(choices: list[Choice], total: int) -> tuple[str, list[str]]:
    """A headline, and the details that it has no room for."""
    shown = [one for one in choices if one.method]
    headline, details = instructions(shown, name_labels=True), []
    if len(headline) > 2 or len(shown) > FEW:
        methods = {method_name(str(one.method)) for one in shown}
        what = f"{methods.pop()}, within the limits" if len(methods) == 1 else "each one's own method, as"
        which = named([one.label for one in shown]) if len(shown) <= FEW else f"{len(shown)} of the {total} labels"
        headline, details = [f"For {which}, show {what} listed below."], headline
    if not shown:
        headline = [f"{capitalised(NOTHING)}."]
    elif rest := total - len(shown):
        headline.append(f"For the other {counted(rest, 'label') if rest > 1 else 'label'}, {NOTHING}.")
    failed: dict[str, list[str]] = defaultdict(list)
    for choice in (one for one in choices if not one.method):
        failed[choice.reason].append(choice.label)
    details += [f"For {named(labels)}, {NOTHING}. {why}" for why, labels in failed.items()]
    if untested := total - len(choices):
        details.append(f"{counted(untested, 'label')} went untested: audit.sample_labels=all tests every one.")
    return " ".join(headline), details


def reason_for_labels(choices: list[Choice], total: int) -> str:
    shown = sum(bool(one.method) for one in choices)
    counts = {
        f"the highlighted {choices[0].terms.unit}s do drive the prediction": shown,
        "no highlight passed the test": len(choices) - shown,
        "none was tested": total - len(choices),
    }
    return (
        capitalised("; ".join(f"for {counted(count, 'label')}, {why}" for why, count in counts.items() if count)) + "."
    )
