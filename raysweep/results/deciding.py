"""From a task's leaderboards and verdicts to its decision."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from raysweep.audit.methods import method_name
from raysweep.cards.card import Card
from raysweep.errors import counted, listed
from raysweep.models.capabilities import Capability
from raysweep.results import coverage
from raysweep.results.choices import (
    FEW,
    Choice,
    by_instruction,
    choices_of,
    instruction_for_labels,
    leading_choice,
    named,
    reason_for_labels,
)
from raysweep.results.decision import NO_ADVICE, SHOW, UNFINISHED, UNTESTED, Decision
from raysweep.results.frames import Results, unfinished_in
from raysweep.results.names import capitalised, card_name, label_name
from raysweep.results.recommendations import answers_in_words, disagreements
from raysweep.results.written import decision_on
from raysweep.store.entries import TaskEntry
from raysweep.verdict.terms import AT_CHANCE, ATTENTION_FAILS_HERE, FAILS_HERE, FIRST_LOOK, NO, NOTHING, TOO_FEW

_SHOW_NOTHING = f"{capitalised(NOTHING)}."
_LEAST_UNSEEN = 0.005
_NOT_YET = "not tested"
_NOT_TESTED = "No way of highlighting has been tested on this model."


def decisions(
    results: Results, checkpoints: Mapping[str, list[Card]], withheld: Collection[tuple[str, str]] = ()
) -> list[Decision]:
    """`checkpoints` are each task's, ranked. `withheld` has the tasks and labels whose figures must not be given."""
    tasks = results.manifest.tasks.values()
    decided = [_Decider(results, task, checkpoints[task.name], withheld).decision() for task in tasks]
    return decided + [decision_on(results, task) for task in results.manifest.generated.values()]


class _Said(NamedTuple):
    headline: str
    reason: str
    details: list[str]


def _unit_by_unit(by_unit: Mapping[str, _Said], shows: bool) -> _Said:
    """For a model that is judged in several kinds of unit, such as hours and variables."""

    def together(sentences: Mapping[str, str]) -> str:
        alike: dict[str, list[str]] = defaultdict(list)
        for noun, sentence in sentences.items():
            alike[sentence].append(noun)
        return "\n".join(f"By {listed(nouns, 'or')}: {sentence}" for sentence, nouns in alike.items())

    reasons = {noun: said.reason for noun, said in by_unit.items()}
    return _Said(
        together({noun: said.headline for noun, said in by_unit.items()}) if shows else _SHOW_NOTHING,
        together(reasons) if len(set(reasons.values())) > 1 else next(iter(reasons.values())),
        [f"By {noun}: {detail}" for noun, said in by_unit.items() for detail in said.details],
    )


class _Decider:
    def __init__(
        self,
        results: Results,
        task: TaskEntry,
        checkpoints: list[Card],
        withheld: Collection[tuple[str, str]],
    ) -> None:
        self.results, self.task, self.checkpoints = results, task, checkpoints
        self.withheld = {label for name, label in withheld if name == task.name}
        self.faithful = results.verdicts.query("task == @task.name and question == 'faithful'")

    def decision(self) -> Decision:
        task = self.task
        if not self.checkpoints:
            return Decision(task=task, outcome=UNFINISHED, headline=NO_ADVICE, reason="No model has finished.")
        best, *rest = self.checkpoints
        if not (choices := choices_of(self.results, best)):
            return replace(self._untested(best), others=list(self._of_others(rest)))
        leading = leading_choice([one for one in choices if one.label not in self.withheld] or choices)
        if len(task.labels) == 1:
            details = [*self._of_one_label(best, leading), *self._of_seeds(best, leading)]
            said = _Said(f"{capitalised(leading.instruction)}.", leading.reason, details)
        else:
            said = self._of_several_labels(best, choices)
        views = [card for card in self.results.manifest.cards if card.source_id == best.trial_id and card in rest]
        by_unit = {view.units.noun: own for view in views if (own := choices_of(self.results, view))}
        in_views = [choice for own in by_unit.values() for choice in own]
        shows = any(choice.method for choice in (*choices, *in_views))
        lacks_patients = all(choice.lacks_patients for choice in (*choices, *in_views))
        levels = self._failing_levels(choices + in_views)
        if by_unit and not lacks_patients:
            said = _unit_by_unit(
                {noun: self._of_view(own) for noun, own in by_unit.items()} | {best.units.noun: said}, shows
            )
        agreed = self.results.agreement
        agreed = agreed[(agreed["task"] == task.name) & ~agreed["label"].isin(self.withheld)]
        own = agreed["config_id"] == best.config_id
        checked, cards = self.results.evidence, [card.trial_id for card in (best, *views)]
        checked = checked[checked["trial_id"].isin(cards) & ~checked["label"].isin(self.withheld)]
        return Decision(
            **self._about(best),
            choice=None if leading.obstacle or leading.label in self.withheld else leading,
            outcome=SHOW if shows else TOO_FEW if lacks_patients else NOTHING,
            subgroups=levels,
            headline=said.headline,
            reason=said.reason,
            cautions=[
                *self._of_levels(levels),
                *self._of_what_is_missing(best),
                *self._of_other_tables(choices + in_views),
                *dict.fromkeys(filter(None, (one.caveat for one in choices))),
                *(sentence for _, sentence in disagreements(agreed[own], self.results.manifest)),
            ],
            evidence=coverage.in_words(checked),
            covered=coverage.coverage(checked).to_dict("records"),
            choices=choices + in_views,
            details=said.details,
            others=[
                *self._of_others([one for one in rest if one not in views]),
                *(sentence for _, sentence in disagreements(agreed[~own], self.results.manifest)),
            ],
        )

    def _about(self, best: Card) -> dict[str, Any]:
        return {"task": self.task, "card": best, "trial_id": best.trial_id, "model": card_name(best)}

    def _of_what_is_missing(self, best: Card) -> Iterator[str]:
        store, part = self.results.store, best.units_part(self.task)
        if store.has(*part) and (unseen := store.record(*part).get("unseen_share", 0)) >= _LEAST_UNSEEN:
            yield f"The model never read {unseen:.0%} of the words, and no highlight can speak of those."
        if left := unfinished_in(self.results, self.task.name):
            yield f"This task has {counted(left, 'trial')} failed or unfinished, so its advice may yet change."

    def _of_other_tables(self, choices: list[Choice]) -> Iterator[str]:
        board = self.results.external_leaderboard
        failed = board[board["judged"].astype(bool) & (board["answer"] == NO)]
        advised = {(choice.trial_id, choice.label, choice.method): choice.holds_for for choice in choices}
        sentences = (
            f"On the external table “{row.table}”, {method_name(row.method)} clearly fails."
            for row in failed.itertuples()
            if advised.get((row.trial_id, row.label, row.method)) in (row.predicted, "both")
        )
        return iter(dict.fromkeys(sentences))

    def _of_view(self, choices: list[Choice]) -> _Said:
        if (labels := len(self.task.labels)) > 1:
            headline, details = instruction_for_labels(choices, labels)
            return _Said(headline, reason_for_labels(choices, labels), details)
        (choice,) = choices
        return _Said(f"{capitalised(choice.instruction)}.", choice.reason, list(self._scores(choice)))

    def _untested(self, best: Card) -> Decision:
        about: dict[str, Any] = self._about(best)
        if (self.faithful.query("config_id == @best.config_id")["rule"] == 1).any():
            reason = "Its verdict was given by an earlier rule, which passed attention too easily."
            return Decision(outcome=UNTESTED, headline=_NOT_TESTED, reason=reason, details=["Sweep again."], **about)
        if "erasure" not in best.analyses:
            reason = "To test highlights, add erasure to audit.analyses."
            return Decision(outcome=UNTESTED, headline=_NOT_TESTED, reason=reason, **about)
        how = "failed: see the warning" if self.results.store.failure(best.trial_id) else "was stopped, or is running"
        reason = f"It {how}. The same command carries on from there."
        return Decision(outcome=UNFINISHED, headline=NO_ADVICE, reason=reason, **about)

    def _failing_levels(self, choices: list[Choice]) -> list[dict[str, Any]]:
        rows = self.results.subgroup_leaderboard.drop_duplicates(["trial_id", "label", "subgroup", "level"])
        asked = {(choice.trial_id, choice.label): choice for choice in choices if not choice.obstacle}
        return [
            row | {"method": asked[key].method, "units": asked[key].terms.unit}
            for row in rows.to_dict("records")
            if (key := (row["trial_id"], row["label"])) in asked
            and {FAILS_HERE, ATTENTION_FAILS_HERE, AT_CHANCE} & {*row["advice_codes"]}
        ]

    def _of_levels(self, levels: list[dict[str, Any]]) -> Iterator[str]:
        """With no figure, so that an aggregate report may say it too."""
        alike: dict[tuple[str, str], list[str]] = defaultdict(list)
        for row in (row for row in levels if row["label"] not in self.withheld):
            label = f" for {label_name(row['label'])}" if len(self.task.labels) > 1 else ""
            where = f"{row['subgroup']} is “{row['level']}”"
            sentences = {
                FAILS_HERE: (f"{capitalised(method_name(row['method']))} clearly fails{label}", NOTHING),
                ATTENTION_FAILS_HERE: (f"Attention clearly fails{label}", "do not show it"),
                AT_CHANCE: (f"The model is clearly worse{label}, and may be no better than chance,", NOTHING),
            }
            for code in (code for code in sentences if code in row["advice_codes"]):
                alike[sentences[code]].append(where)
        for (what, instruction), places in alike.items():
            yield f"{what} where {listed(list(dict.fromkeys(places)), 'or')}: {instruction} there."

    def _scores(self, choice: Choice) -> Iterator[str]:
        scores = [
            f"{_with_interval(row)} for {method_name(method)}, on {choice.those(row['predicted'])}"
            + (", by replacement" if row["is_replaced"] else "")
            for method in dict.fromkeys(filter(None, ["attention" if choice.attention else None, choice.method]))
            if (row := choice.worse(method)) is not None and row["patients"] >= FIRST_LOOK and not choice.obstacle
        ]
        if scores and choice.label not in self.withheld:
            margin = self.results.manifest.space["margins"]["faithful"]
            yield (
                f"The test's score is {'; and '.join(scores)}. {capitalised(choice.terms.unit)}s picked at random "
                f"score 0, and the best that could be found score 1. To pass, a method must be clearly over {margin:g}."
            )

    def _of_one_label(self, best: Card, choice: Choice) -> Iterator[str]:
        if choice.label in self.withheld:
            return
        yield from self._scores(choice)
        if choice.of_attention:
            yield f"May attention be shown? {capitalised(choice.of_attention)}."
        if choice.method is None:
            yield from () if choice.lacks_patients else [choice.advice]
        elif choice.holds_for != "both":
            others = choice.those("negative" if choice.holds_for == "positive" else "positive")
            yield f"For {others}, show nothing: {method_name(choice.method)} did not pass there."
        if choice.attention is None and Capability.EXPOSE_ATTENTION not in best.capabilities and not best.is_reference:
            yield "This model exposes no attention."

    def _of_seeds(self, best: Card, choice: Choice) -> Iterator[str]:
        alike: dict[str, list[str]] = defaultdict(list)
        for card in self._other_seeds(best):
            for other in choices_of(self.results, card):
                alike[other.instruction].append(str(card.seed))
        if not alike:
            return
        said = (
            f"for {_seeds(seeds)}, {'the same holds' if instruction == choice.instruction else instruction}"
            for instruction, seeds in alike.items()
        )
        yield (
            "Each random start of training (a seed) gives a separate copy of the model, with its own advice. "
            f"This is about seed {best.seed}. {capitalised('; '.join(said))}."
        )
        for answer in answers_in_words(self.faithful.query("config_id == @best.config_id and seeds_yes >= 0")):
            yield f"Attention, over the seeds: {answer}. A count is no forecast: test any model that is trained anew."

    def _of_several_labels(self, best: Card, choices: list[Choice]) -> _Said:
        headline, details = instruction_for_labels(choices, len(self.task.labels))
        alike: dict[str | None, list[str]] = defaultdict(list)
        for choice in choices:
            alike[choice.of_attention].append(choice.label)
        details += [f"Attention, for {named(labels)}: {answer}." for answer, labels in alike.items() if answer]
        if self._other_seeds(best):
            details.append(f"This is about seed {best.seed}. Each seed gives a separate model, with its own advice.")
        return _Said(headline, reason_for_labels(choices, len(self.task.labels)), details)

    def _other_seeds(self, best: Card) -> list[Card]:
        trials = (one for one in self.results.manifest.cards if one.task == best.task)
        return [one for one in trials if one.config_id == best.config_id and one is not best]

    def _of_others(self, checkpoints: list[Card]) -> Iterator[str]:
        alike: dict[str, list[str]] = defaultdict(list)
        for card in checkpoints:
            name, choices = card_name(card), choices_of(self.results, card)
            shown = by_instruction([one for one in choices if one.method])
            for instruction, labels in (shown or {NOTHING if choices else _NOT_YET: []}).items():
                whose = f" (for {named(labels, FEW)})" if labels and len(self.task.labels) > 1 else ""
                alike[instruction].append(name + whose)
        for instruction in sorted(alike, key=lambda instruction: instruction in (NOTHING, _NOT_YET)):
            is_counted = instruction in (NOTHING, _NOT_YET) and len(alike[instruction]) > FEW
            names = counted(len(alike[instruction]), "model") if is_counted else "; ".join(alike[instruction])
            yield f"{names}: {instruction}."


def _with_interval(row: pd.Series) -> str:
    return f"{row['share']:z.2f}" + (
        "" if row[["low", "high"]].isna().any() else f" ({row['low']:z.2f} to {row['high']:z.2f})"
    )


def _seeds(seeds: list[str]) -> str:
    return f"seed{'s' if len(seeds) > 1 else ''} {listed(seeds)}"
