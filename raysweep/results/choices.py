"""What one checkpoint may show for one label, as an instruction and its reason, in a clinician's words."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from raysweep.audit.methods import method_name
from raysweep.cards.card import Card
from raysweep.errors import counted, listed
from raysweep.results.frames import Results
from raysweep.results.names import Terms, capitalised, label_name
from raysweep.results.recommendations import for_its_class
from raysweep.verdict.answers import RISING, as_one
from raysweep.verdict.terms import (
    AT_CHANCE,
    COVERAGE,
    FEW_PATIENTS,
    NO,
    NOTHING,
    REVERSED,
    SWAMPED,
    TOO_FEW,
    UNDECIDED,
    UNSIGNED,
    YES,
)

FEW, _MOST_NAMED = 4, 25  # names in a headline, and in a list
_READ = ["task", "trial_id", "label", "method", "predicted", "judged", "answer", "share", "low", "high", "patients"]
_READ += ["recommendation", "advice", "advice_codes", "reason_codes"]
_READ += ["replacement_share", "replacement_low", "replacement_high"]
_READ += ["over_overlap", "over_overlap_low", "over_overlap_high"]
_OBSTACLES = {
    SWAMPED: "The model's answers vary as much by noise as between patients, so there is nothing to explain.",
    REVERSED: "The model predicts the opposite of the labels, so they may be reversed.",
    AT_CHANCE: "The model does not clearly predict better than chance, so there is nothing to explain.",
}


@dataclass(frozen=True, kw_only=True)
class Choice:
    trial_id: str
    label: str
    terms: Terms
    method: str | None
    holds_for: str | None
    attention: str | None
    """Its answer in this checkpoint. None where there is no attention that prefers one unit to another."""
    attention_fails_for: str | None
    """The judged class in which it did worse."""
    attention_holds_for: str | None
    """The predicted classes in which it passed."""
    advice: str
    """The stored reason."""
    codes: Sequence[str]
    shares: pd.DataFrame
    """Its rows of the leaderboard, in the judged classes."""

    @classmethod
    def of(cls, rows: pd.DataFrame, terms: Terms, *, is_judged: bool) -> "Choice":
        """From a checkpoint's rows of the leaderboard for one label."""
        cells, judged = rows.to_dict("records"), rows[rows["judged"].astype(bool)]
        first, passed = cells[0], [row for row in cells if row["answer"] == YES]
        method = None if first["recommendation"] == NOTHING else first["recommendation"]
        own, attentions = (
            as_one([row["predicted"] for row in passed if row["method"] == name]) for name in (method, "attention")
        )
        attention, predicted = _worse_answer(judged, "attention") if is_judged else (None, None)
        return cls(
            trial_id=first["trial_id"],
            label=first["label"],
            terms=terms,
            method=method,
            holds_for=own,
            attention=attention,
            attention_fails_for=predicted,
            attention_holds_for=attentions if is_judged else None,
            advice=first["advice"],
            codes=list(first["advice_codes"]),
            shares=judged,
        )

    @property
    def or_attention(self) -> bool:
        """Whether attention may be shown wherever `method` may."""
        return self.attention == YES and self.attention_holds_for in (self.holds_for, "both")

    @property
    def lacks_patients(self) -> bool:
        return self.method is None and FEW_PATIENTS in self.codes[:1]

    @property
    def instruction(self) -> str:
        if self.method is None:
            return f"{TOO_FEW} to tell, so {NOTHING} yet" if self.lacks_patients else NOTHING
        what = method_name(self.method)
        if self.method != "attention" and self.or_attention:
            what += " or attention"
        elif self.method != "attention" and self.attention not in (None, YES):
            what += ", not attention"
        only = "" if self.holds_for == "both" else f", and only for {self.those(str(self.holds_for))}"
        return f"show {what}{only}"

    @property
    def whom(self) -> str | None:
        """For whom its method may be shown."""
        if self.method is None:
            return None
        return (
            f"all {self.terms.case}s, flagged or not"
            if self.holds_for == "both"
            else f"only {self.those(str(self.holds_for))}"
        )

    @property
    def of_attention(self) -> str | None:
        """Its answer, with the class."""
        if self.attention is None or self.obstacle:
            return None
        return for_its_class(self.attention, self.attention_fails_for, self.attention_holds_for, is_shown=True)

    def those(self, predicted: str) -> str:
        return f"{self.terms.case}s that the model {'flags' if predicted == 'positive' else 'does not flag'}"

    @property
    def reason(self) -> str:
        units = f"{self.terms.unit}s"
        if self.method is None:
            if obstacle := self.obstacle:
                return obstacle
            if set(self.shares["answer"]) == {NO}:
                return f"Every way of highlighting that was tried misses the {units} that drive the prediction."
            return f"No way of highlighting has been shown to find the {units} that drive the prediction."
        name = method_name(self.method)
        if self.attention not in (None, YES):
            whom, rest = self.those(str(self.attention_fails_for)), f"the {units} picked by {name} do drive it"
            worse = self.shares.query("method == 'attention' and predicted == @self.attention_fails_for")
            if UNSIGNED in worse["reason_codes"].iloc[0]:
                alike = "it marks what speaks against the prediction as it marks what speaks for it"
                return f"For {whom}, attention fails only because it has no sign: {alike}. {capitalised(rest)}."
            how = "misses much of" if self.attention == NO else "has not been shown to find"
            return f"For {whom}, attention {how} what drives the prediction; {rest}."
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
        if self.lacks_patients:
            return self.advice
        return next((words for code, words in _OBSTACLES.items() if code in self.codes and not self.method), None)

    def answer(self, method: str) -> str:
        return _worse_answer(self.shares, method)[0] or UNDECIDED

    def worse(self, method: str | None) -> pd.Series | None:
        """A method's row in its worse judged class. Where replacement keeps it from passing, the figures are those."""
        rows = self.shares[self.shares["method"] == method].dropna(subset="share")
        is_replaced = (rows["answer"] != YES) & (rows["replacement_share"].astype(float) < rows["share"])
        figures = {name: rows[name].mask(is_replaced, rows[f"replacement_{name}"]) for name in ("share", "low", "high")}
        rows = rows.assign(is_replaced=is_replaced, **figures).sort_values("share")
        return rows.iloc[0] if len(rows) else None


def choices_of(results: Results, card: Card) -> list[Choice]:
    """One for each label that was tested."""
    board = results.leaderboard[_READ]
    terms = Terms.of(results.manifest.task(card.task), card)
    own = board[(board["trial_id"] == card.trial_id) & (board["task"] == card.task)].astype(object)
    return [Choice.of(rows, terms, is_judged=card.is_judged) for label, rows in own.groupby("label", sort=False)]


def leading_choice(choices: list[Choice]) -> Choice:
    """The one to draw: with advice if any has, and where that is needed because attention does not pass."""
    return max(choices, key=lambda one: (bool(one.method), not one.obstacle, one.attention not in (None, YES)))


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


def _worse_answer(judged: pd.DataFrame, method: str) -> tuple[str | None, str | None]:
    """With its class."""
    rows = judged[judged["method"] == method].sort_values("share")
    answers = [pair for pair in zip(rows["answer"], rows["predicted"], strict=True) if pair[0] in RISING]
    return min(answers, key=lambda pair: RISING.index(pair[0]), default=(None, None))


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
        headline = [
            f"{capitalised(choices[0].instruction if all(one.lacks_patients for one in choices) else NOTHING)}."
        ]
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
    at_chance = sum(one.obstacle == _OBSTACLES[AT_CHANCE] for one in choices)
    counts = {
        f"the highlighted {choices[0].terms.unit}s do drive the prediction": shown,
        "the model does not clearly beat chance": at_chance,
        "no highlight passed the test": len(choices) - shown - at_chance,
        "none was tested": total - len(choices),
    }
    return (
        capitalised("; ".join(f"for {counted(count, 'label')}, {why}" for why, count in counts.items() if count)) + "."
    )
