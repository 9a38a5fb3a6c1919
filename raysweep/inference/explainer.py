"""The columns that `predict` adds for each label that is asked about: a method's scores, and checked evidence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep._util.wording import suggestion
from raysweep.audit.explain import Target, explain
from raysweep.audit.methods import METHODS
from raysweep.cards.documents import levels_of
from raysweep.errors import InputError
from raysweep.evidence.answer import Evidence
from raysweep.families.cards import Loaded
from raysweep.inference.stored import StoredClassifier
from raysweep.models.devices import TokenCap
from raysweep.results.recommendations import holds

OFFSETS, _SCORES = pa.list_(pa.int32()), pa.list_(pa.float32())
_VALUES = pa.list_(pa.struct([("variable", pa.string()), ("hour", pa.int32()), ("value", pa.string())]))
Scores = dict[tuple[int, int], np.ndarray]
"""By row and label."""
Cells = Mapping[str, tuple[pa.DataType, Callable[[int, int], Any]]]
"""Each column's type, and its value for a row and a label."""


def _by_label(cells: Cells, rows: int, labels: Sequence[int]) -> dict[str, pa.Array]:
    """Lists, unless there is one label."""
    if len(labels) == 1:
        return {name: pa.array([cell(row, *labels) for row in range(rows)], of) for name, (of, cell) in cells.items()}
    return {
        name: pa.array([[cell(row, label) for label in labels] for row in range(rows)], pa.list_(of))
        for name, (of, cell) in cells.items()
    }


def evidence_columns(found: Sequence[Mapping[int, Evidence]], *, has_values: bool) -> dict[str, pa.Array]:
    def values(row: int, label: int) -> list[dict[str, Any]]:
        return [
            measured | {"value": None if measured["value"] is None else str(measured["value"])}
            for measured in found[row][label].values
        ]

    cells = {
        "evidence": (pa.string(), lambda row, label: found[row][label].status),
        "evidence_starts": (OFFSETS, lambda row, label: [start for start, _ in found[row][label].spans]),
        "evidence_ends": (OFFSETS, lambda row, label: [end for _, end in found[row][label].spans]),
        "risk_without": (pa.float64(), lambda row, label: found[row][label].risk_without),
        "evidence_reason": (pa.string(), lambda row, label: found[row][label].reason),
    }
    if has_values:
        cells["evidence_variables"] = pa.list_(pa.string()), lambda row, label: found[row][label].variables
        cells["evidence_values"] = _VALUES, values
    return _by_label(cells, len(found), list(found[0]))


@dataclass(frozen=True)
class Explainer:
    methods: dict[int, str | None]
    """By the number of each label that is asked for. None where nothing is recommended."""
    holds_for: dict[int, str]
    """The predicted classes, for each label whose method is the recommended one."""
    stored: StoredClassifier

    @classmethod
    def of(cls, stored: StoredClassifier, method: str | None, label: str | None) -> "Explainer":
        card, advice, asked = stored.card, stored.advice, stored.labels_asked(label)
        able = [name for name, one in METHODS.items() if one.needs in card.capabilities and name != "random"]
        if method is not None and method not in able:
            raise InputError(f"--method {method}: this model has {', '.join(able)}.{suggestion(method, able)}")
        advised = {n: found for n, name in asked.items() if (found := advice["recommendation"].get(name)) in able}
        if not (method or advised):
            reasons = advice.loc[advice.index.intersection([*asked.values()]), "advice"]
            why = reasons.iloc[0] if len(reasons) else "Its audit has made no leaderboard."
            why = f"For {reasons.index[0]}, as an example: {why}" if len(reasons) > 1 else why
            raise InputError(
                f"{card.title}: no method is recommended. {why} To export one all the same, add --method with one "
                f"of {', '.join(able)}."
            )
        methods = {number: method or advised.get(number) for number in asked}
        holds_for = {n: advice.loc[asked[n], "holds_for"] for n in advised if advised[n] == methods[n]}
        return cls(methods, holds_for, stored)

    @property
    def named_levels(self) -> pd.DataFrame:
        """Those of the labels whose method is the recommended one."""
        levels = self.stored.named_levels
        return levels[levels["label"].isin([self.stored.task.labels[label] for label in self.holds_for])]

    def _is_covered(self, subgroups: pd.DataFrame | None, flags: np.ndarray) -> np.ndarray:
        """(examples, labels): by the advice. Nobody is, where the column of a named level is not given."""
        task, is_covered = self.stored.task, np.zeros(flags.shape, bool)
        for label, classes in self.holds_for.items():
            is_covered[:, label] = [holds(classes, flag) for flag in flags[:, label]]
        for label, column, level in self.named_levels.to_numpy():
            levels = level
            if subgroups is not None and column in subgroups:
                levels = levels_of(self.stored.store, task, subgroups[[column]])[column]
            is_covered[:, task.labels.index(label)] &= np.asarray(levels != level)
        return is_covered

    def columns(self, scores: Scores, subgroups: Any, flags: np.ndarray, is_usual: np.ndarray) -> dict[str, pa.Array]:
        """An example `is_usual` if it is like those audited, and was read whole."""
        is_covered = self._is_covered(subgroups, flags) & is_usual[:, None]

        def is_signed(label: int) -> bool:
            return (method := self.methods[label]) is not None and METHODS[method].signed

        def for_its_class(row: int, label: int) -> np.ndarray | None:
            return -scores[row, label] if is_signed(label) and not flags[row, label] else scores.get((row, label))

        cells = {
            "method": (pa.string(), lambda row, label: self.methods[label]),
            "recommended": (pa.bool_(), lambda row, label: bool(is_covered[row, label] and scores[row, label].any())),
            "scores": (_SCORES, for_its_class),
            "outcome_scores": (_SCORES, lambda row, label: scores[row, label] if is_signed(label) else None),
        }
        return _by_label(cells, len(flags), list(self.methods))

    def scores(self, loaded: Loaded, first: int, on_each: Callable[[int], None]) -> Scores:
        """`first` counts the examples before these, and `on_each` is told how many there have been."""
        targets = [Target(label, self.stored.lines[label], [name]) for label, name in self.methods.items() if name]
        rows, settings = loaded.corpus.rows("test"), self.stored.method_settings

        def under(token_cap: int) -> Scores:
            scores: Scores = {}
            for each in explain(loaded.model, loaded.corpus, rows, targets, settings, token_cap, first):
                (values,) = each.scores.values()
                scores[each.row, each.label] = values.astype(np.float32)
                on_each(first + len(scores) // len(targets))
            return scores

        try:
            return TokenCap(loaded.token_cap).run(under)
        finally:
            loaded.model.keep_answers()
