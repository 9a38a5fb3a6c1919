"""Two audited models side by side, on the test examples that they share. It loads neither."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from raysweep.errors import InputError
from raysweep.inference.stored import StoredClassifier
from raysweep.limits import LEAST_COUNT
from raysweep.results.documents import UnitScores
from raysweep.results.recommendations import as_advice, holds
from raysweep.units import FORMS
from raysweep.verdict.bootstrap import Bootstrap, fold_inflation, interval
from raysweep.verdict.shares import Measured, by_method, gap
from raysweep.verdict.terms import CLASSES

_UNKNOWN = "none, as its audit is unfinished or left this label out"
_FIGURES = ("first", "second", "difference", "low", "high")


class _Side:
    def __init__(self, out: str, trial: str) -> None:
        self.stored = StoredClassifier.find(out, trial, joined=True)
        self.store, self.card, self.task = self.stored.store, self.stored.card, self.stored.task
        self.tables, self.is_text = self.card.documents(self.store, self.stored.manifest), FORMS[self.task.form].is_text
        self.case = FORMS[self.task.form].case
        self.rows = self.tables.instances().to_pandas()

    def keys(self, *, by_text: bool) -> pd.DataFrame:
        """A `doc_id` may be no more than a row's number, so a note is known by its patient and its text."""
        example = self.store.table("cohort", self.task.cohort_id, "texts")["text"] if by_text else self.rows["doc_id"]
        keys = pd.DataFrame({"patient": self.rows["group_id"], "example": np.asarray(example)})
        return keys.assign(copy=keys.groupby(["patient", "example"]).cumcount(), place=keys.index)

    def column(self, name: str, label: str) -> np.ndarray:
        return np.stack(self.rows[name])[:, self.task.labels.index(label)]

    def advice(self, label: str) -> tuple[str, str]:
        """Its method and the classes that it holds for."""
        advised = self.stored.advice
        return tuple(advised.loc[label, ["recommendation", "holds_for"]]) if label in advised.index else (_UNKNOWN, "")

    @cached_property
    def _drops(self) -> dict[Any, Any]:
        if (drops := self.tables.drops()) is None:
            return {}
        records = drops.to_pandas()
        records["document"] = pd.Index(self.rows["doc_id"]).get_indexer(records["doc_id"])
        # Those that were audited for a subgroup's sake are no fair sample.
        return by_method(records.query("document >= 0 and weight > 0"), len(self.rows))

    def measured(self, label: str, places: np.ndarray, patients: np.ndarray) -> Measured:
        drops = {
            name: type(its)(*(values[places] for values in its)) for name, its in self._drops.get(label, {}).items()
        }
        return Measured(drops, patients, fold_inflation(self.task.folds))

    def top_units(self, label: str, places: np.ndarray) -> dict[int, set[Hashable]]:
        """By place in `places`: where the advised method's strongest unit lies, for those that it was kept for."""
        (method, holds_for), number = self.advice(label), self.task.labels.index(label)
        flags, tops = self.column("predicted_positive", label), {}
        wanted = {place: n for n, place in enumerate(places.tolist()) if holds(holds_for, flags[place])}
        for place, shading in UnitScores(self.store, self.task, self.card).of_methods(wanted, [(number, method)]):
            support = shading.scores * (1 if flags[place] else -1) if shading.signed else np.abs(shading.scores)
            if support.max() > 0:
                tops[wanted[place]] = set(self._places(place)[support == support.max()].tolist())
        return tops

    def _places(self, position: int) -> Any:
        return self._word_starts[position].values.to_numpy() if self.is_text else self.card.units.index(self.task)

    @cached_property
    def _word_starts(self) -> Any:
        return self.store.table("tokens", self.task.inputs_id, "test", ["starts"])["starts"]


def comparison(first: tuple[str, str], second: tuple[str, str]) -> dict[str, Any]:
    """Each is a results folder and a trial. As `raysweep compare --json` prints it."""
    sides = _Side(*first), _Side(*second)
    by_text, both = all(side.is_text for side in sides), f"{sides[0].card.title} and {sides[1].card.title}"
    shared = sides[0].keys(by_text=by_text).merge(sides[1].keys(by_text=by_text), on=["patient", "example", "copy"])
    if shared.empty:
        raise InputError(
            f"{both} share no test patient's example, so they cannot be compared. Check both on one table."
        )
    names = [side.task.labels for side in sides]
    labels: list[tuple[str, ...]] = [(name, name) for name in names[0] if name in names[1]]
    if not (labels := labels or ([(*names[0], *names[1])] if len(names[0]) == len(names[1]) == 1 else [])):
        raise InputError(f"{both} have no label in common.")
    pair = _Pair(sides, (shared["place_x"].to_numpy(), shared["place_y"].to_numpy()), shared["patient"].to_numpy())
    return {
        "first": {"trial_id": sides[0].card.trial_id, "title": sides[0].card.title},
        "second": {"trial_id": sides[1].card.trial_id, "title": sides[1].card.title},
        "synthetic": any(side.task.synthetic for side in sides),
        "examples": len(shared),
        "patients": shared["patient"].nunique(),
        "labels": [pair.of_label(names) for names in labels],
    }


class _Pair:
    def __init__(self, sides: tuple[_Side, _Side], places: tuple[np.ndarray, np.ndarray], patients: np.ndarray) -> None:
        self._sides, self._places, self._patients = sides, places, patients

    def _each(self, labels: tuple[str, ...]) -> Iterator[tuple[_Side, str, np.ndarray]]:
        return zip(self._sides, labels, self._places, strict=True)

    def _column(self, name: str, labels: tuple[str, ...]) -> list[np.ndarray]:
        return [side.column(name, label)[places] for side, label, places in self._each(labels)]

    def of_label(self, labels: tuple[str, ...]) -> dict[str, Any]:
        (truth, other), (before, after) = self._column("labels", labels), self._column("predicted_positive", labels)
        if differing := (truth != other).sum():
            raise InputError(
                f"'{labels[0]}' differs between the two tables for {differing:,} of the examples that they share, so "
                "these are not the same patients or not the same outcome."
            )
        advice = [side.advice(label) for side, label, _ in self._each(labels)]
        return {
            "label": labels[0],
            "roc_auc": self._roc_auc(truth, labels),
            "advice": [its[0] if its[0] == _UNKNOWN else as_advice(*its, self._sides[0].case) for its in advice],
            "shares": list(self._shares(labels, ["attention", *(method for method, _ in advice)], before, after)),
            "now_flagged": sorted({*self._patients[after & ~before]}),
            "no_longer_flagged": sorted({*self._patients[before & ~after]}),
            "top_highlight": self._top_highlight(labels, [method for method, _ in advice], before == after),
        }

    def _roc_auc(self, truth: np.ndarray, labels: tuple[str, ...]) -> dict[str, Any]:
        bootstrap = Bootstrap(self._patients, 1, np.random.default_rng(0), max(side.task.folds for side in self._sides))
        first, second = (bootstrap.roc_auc(truth, risks[None]) for risks in self._column("predictions", labels))
        difference = interval(second - first)
        return _row(difference and (first[0], second[0], *difference), self._patients)

    def _shares(
        self, labels: tuple[str, ...], methods: list[str], before: np.ndarray, after: np.ndarray
    ) -> Iterator[dict[str, Any]]:
        """By deletion, on the examples that both models put in one class and both audited."""
        both, everyone = (
            [side.measured(label, places, self._patients) for side, label, places in self._each(labels)],
            np.arange(len(before)),
        )
        for method in (name for name in dict.fromkeys(methods) if all(name in measured.drops for measured in both)):
            for is_positive, predicted in enumerate(CLASSES):
                is_shared = both[0].has(method, everyone) & both[1].has(method, everyone)
                documents = everyone[is_shared & (before == is_positive) & (after == is_positive)]
                first, second = (measured.share(method, documents) for measured in both)
                is_known = len(first.patients) >= LEAST_COUNT and not (first.is_flat or second.is_flat)
                figures = first.estimate, second.estimate, second.estimate - first.estimate, *gap(second, first)
                yield {"method": method, "predicted": predicted} | _row(figures if is_known else None, first.patients)

    def _top_highlight(self, labels: tuple[str, ...], methods: list[str], alike: np.ndarray) -> dict[str, Any] | None:
        if len({(side.is_text, side.is_text or side.card.by) for side in self._sides}) > 1:
            return None
        first, second = (side.top_units(label, places) for side, label, places in self._each(labels))
        if not (shared := [place for place in first.keys() & second.keys() if alike[place]]):
            return None
        changed = sum(first[place].isdisjoint(second[place]) for place in shared)
        return {"methods": methods, "examples": len(shared), "changed": changed}


def _row(figures: tuple[float, ...] | None, patients: np.ndarray) -> dict[str, Any]:
    values = dict(zip(_FIGURES, map(float, figures), strict=True)) if figures else dict.fromkeys(_FIGURES)
    return values | {"patients": len(np.unique(patients))}
