"""What the first page says of each task. Its figures are read from the report's own tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from raysweep.audit.methods import method_name
from raysweep.errors import counted
from raysweep.findings import Audience, Finding
from raysweep.models.capabilities import Capability
from raysweep.report.exhibits import cells
from raysweep.report.exhibits.temporal_checks import leading_folds
from raysweep.report.exhibits.verdicts import Share, charts_of, tally
from raysweep.report.privacy import WITHHELD, SmallClasses
from raysweep.results.choices import Choice, choices_of
from raysweep.results.decision import Decision
from raysweep.results.names import capitalised, label_name, without_code_marks
from raysweep.results.recommendations import answers_in_words, marked_answers, those
from raysweep.results.stored import SweepResults
from raysweep.store.entries import SeriesEntry
from raysweep.verdict.terms import NOT_ASKED, NOTHING

LAMBDA = "λ is the weight that training gives to a simple explanation, against rebuilding the data"
_MOST_LABELS = 30
_LEAK = "One word alone nearly gives an outcome away, which may be a leak: see the warnings."
_QUESTIONS = {
    "faithful": "Does it point to the {unit}s that drive the prediction?",
    "helps": "Does the model predict better with it than without?",
    "matters": "Does the prediction change when it is shuffled?",
    "stable": "Does it stay the same when the {again}?",
    "unique": "Are its {unit}s the only ones that would give this prediction?",
    "plausible": "Does it find the evidence that was marked in the data?",
}


class Fact(NamedTuple):
    name: str
    text: str
    anchor: str = ""
    """Of what it rests on, in whichever page has that."""


@dataclass(frozen=True, kw_only=True)
class Panel:
    task: str
    synthetic: bool
    headline: str
    reason: str
    tone: str = ""
    model: str = ""
    config_id: str = ""
    failing: int = 0
    """How many subgroups the advice does not hold in."""
    whom: str | None = None
    rows: list[list[str]] = field(default_factory=list)
    """With several labels or kinds of unit: headings, and then a row for each."""
    cautions: list[str] = field(default_factory=list)
    evidence: str = ""
    caveat: str = ""
    choices: list[Choice] = field(default_factory=list)
    scores: list[Fact] = field(default_factory=list)
    charts: dict[str, list[Share]] = field(default_factory=dict)
    details: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    asked_of: str = ""
    answers: list[Fact] = field(default_factory=list)


@dataclass(frozen=True)
class FirstScreen:
    results: SweepResults
    tables: Mapping[str, pd.DataFrame]
    small: SmallClasses
    audience: Audience

    def panels(self, decisions: Sequence[Decision]) -> list[Panel]:
        return [
            *map(self._of_a_decision, decisions),
            *map(self._of_an_embedding, self.results.manifest.series.values()),
        ]

    def _rows(self, table: str, /, **keys: object) -> list[cells.Row]:
        frame = self.tables.get(table, pd.DataFrame(columns=list(keys)))
        return frame[frame[list(keys)].eq(list(keys.values())).all(axis=1)].to_dict("records")

    def _told(self, sentences: Sequence[str]) -> list[str]:
        return [without_code_marks(one.told(self.audience) if isinstance(one, Finding) else one) for one in sentences]

    def _of_a_decision(self, decision: Decision) -> Panel:
        task, card, choices = decision.task, decision.card, decision.choices
        is_withheld, is_one = task.name in self.small.test, len(task.labels) == 1 and len(choices) < 2
        leaks = [
            _LEAK for one in self.results.warnings if "telltale" in one.codes and one.values["subject"] == task.name
        ]
        return Panel(
            task=task.name,
            synthetic=task.synthetic,
            headline=decision.headline,
            reason=without_code_marks(f"{decision.reason} {WITHHELD}" if is_withheld else decision.reason),
            tone="shows" if decision.shows else "nothing",
            model=self.results.checkpoint_name(card) if card else decision.model,
            config_id=card.config_id if card else decision.trial_id or "",
            failing=len({(row["subgroup"], row["level"]) for row in decision.subgroups}),
            whom=next((choice.whom for choice in choices), None) if is_one and card else None,
            rows=[] if is_one or not choices else self._table(decision),
            cautions=self._told(decision.cautions) + leaks,
            evidence=" ".join(self._told([decision.evidence or ""])),
            caveat=decision.caveat,
            choices=choices,
            scores=[] if is_withheld else list(self._scores(decision)),
            charts=charts_of(decision),
            details=self._told(decision.details),
            others=decision.others,
            asked_of="Its attention" if card and "attention" in card.analyses else "Leave-one-out",
            answers=list(self._answers(decision)),
        )

    def _table(self, decision: Decision) -> list[list[str]]:
        task, by_unit = decision.task, len({choice.terms.unit for choice in decision.choices}) > 1
        scores = {row["label"]: cells.decimal(row["roc_auc"]) for row in self._rows("outcomes", task=task.name)}
        rows = []
        for choice in sorted(decision.choices, key=lambda choice: not choice.method):
            covered = self._rows("evidence_coverage", trial_id=choice.trial_id, label=choice.label)
            rows.append(
                {
                    "Label": label_name(choice.label),
                    "By": choice.terms.unit,
                    "ROC AUC": scores.get(choice.label, ""),
                    "Show": method_name(choice.method) if choice.method else "nothing",
                    "For": those(choice.holds_for, choice.terms.case) if choice.holds_for else cells.MISSING,
                    "Checked evidence": next(map(cells.formatted("covered", ".0%"), covered), cells.MISSING),
                }
            )
        tested = {choice.label for choice in decision.choices}
        untested = [label for label in task.labels if label not in tested][: max(_MOST_LABELS - len(tested), 0)]
        rows += [
            {"Label": label_name(label), "ROC AUC": scores.get(label, ""), "Show": "not tested"} for label in untested
        ]
        idle = ([] if by_unit else ["By"]) + ([] if len(task.labels) > 1 else ["Label", "ROC AUC"])
        frame = pd.DataFrame(rows).drop(columns=idle).fillna(cells.MISSING)
        frame = frame.loc[:, frame.ne(cells.MISSING).any()]
        return [list(frame), *frame.to_numpy().tolist()]

    def _scores(self, decision: Decision) -> Iterator[Fact]:
        task, config = decision.task, decision.card and decision.card.config_id
        for own in self._rows("table2_scores", config_id=config, logodds_at_test=False):
            means = [words for words, count in (("labels", len(task.labels)), ("seeds", own["seeds"])) if count > 1]
            mean = f", on average over its {' and '.join(means)}," if means else ""
            text = f"Its ROC AUC{mean} is {cells.interval('roc_auc', 2)(own)}."
            if (regression := self.results.regression(task.name)) and regression.first.config_id != config:
                (gain,) = self._rows("paired_differences", config_id=config, against=regression.name)
                outcome = (
                    "it is clearly better" if round(gain["difference_low"], 3) > 0 else "neither is clearly better"
                )
                if round(gain["difference_high"], 3) < 0:
                    is_shown = any(choice.method for choice in choices_of(self.results, regression.first))
                    outcome = f"the regression is clearly better{', and has highlights that pass' if is_shown else ''}"
                text += (
                    f" The difference from a simple regression's is {cells.interval('difference')(gain)}: {outcome}."
                )
            yield Fact("Prediction", text, "prediction")
        tested = pd.DataFrame(self._rows("external", config_id=config), columns=["table", "tested", "roc_auc"])
        for (name, tested_task), rows in tested.groupby(["table", "tested"], sort=False):
            if tested_task != task.name and tested_task not in self.small.test:
                text = f"On the external table “{name}”, its ROC AUC is {cells.span(rows['roc_auc'])}."
                again = self._rows("external_explanations", config_id=config, table=name)
                if answers := [row["answer"] for row in again if row["method"] != NOTHING and row["answer"]]:
                    text += f" Whether the advised method passes there too: {tally(pd.Series(answers))}."
                yield Fact("Elsewhere", text, "elsewhere")

    def _answers(self, decision: Decision) -> Iterator[Fact]:
        """Those that were asked. The table of verdicts says why the others were not."""
        if not (card := decision.card):
            return
        rows = self.results.verdicts[self.results.verdicts["answer"] != NOT_ASKED].query("config_id == @card.config_id")
        again = "prompt is reworded" if Capability.REWORD in card.capabilities else "model is trained again"
        for name, question in _QUESTIONS.items():
            if len(answers := answers_in_words(asked := rows[rows["question"] == name])):
                is_one = len(decision.task.labels) == 1
                said = (
                    answers.iloc[0]
                    if is_one
                    else f"Of {counted(len(answers), 'label')}: {tally(marked_answers(asked), None)}"
                )
                anchor = f"{card.config_id}-{name}" if is_one else ""
                yield Fact(capitalised(question.format(unit=card.units.noun, again=again)), said, anchor)

    def _of_an_embedding(self, series: SeriesEntry) -> Panel:
        if (folds := leading_folds(self.results, series.name)).empty:
            reason = "No model of this task has finished."
            return Panel(task=series.name, synthetic=series.synthetic, headline="Nothing is known yet.", reason=reason)
        (own,) = self._rows("temporal_table1", config_id=folds["config_id"].iloc[0])
        rebuilt, reproduced = (cells.decimal(own[name]) for name in ("reconstruction_r2", "observer_r2"))
        scores = (
            f"On held-out patients, where 1 is the most (R²), the summary rebuilds {rebuilt} of the data, and its "
            f"explanation reproduces {reproduced} of the summary. {LAMBDA}."
        )
        prior = "with" if own["prior"] == "aware" else "without"
        return Panel(
            task=series.name,
            synthetic=series.synthetic,
            model=f"An embedding, {prior} clinical groups of variables (λ = {own['lambda']:g})",
            headline="No prediction to explain.",
            reason="This model sums up each hour's measurements in a few numbers, so it gets scores and no verdict.",
            scores=[Fact("Scores", scores, "embedding")],
        )
