"""Which method explains each label of a stored classifier, and its scores for new examples."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from raysweep._util.spelling import suggestion
from raysweep.audit.calibration import Lines
from raysweep.audit.explain import Target, explain
from raysweep.audit.methods import METHODS
from raysweep.errors import InputError
from raysweep.families.cards import Loaded
from raysweep.inference.stored import StoredClassifier
from raysweep.models.memory import TokenCap
from raysweep.results.recommendations import holds

_SCORES = pa.list_(pa.float32())


@dataclass(frozen=True)
class Explainer:
    methods: dict[int, str | None]
    """By the number of each label that is asked for. None where nothing is recommended."""
    holds_for: dict[int, str]
    """The predicted classes, for each label whose method is the recommended one."""
    settings: Mapping[str, Any]
    lines: Lines

    @classmethod
    def of(cls, stored: StoredClassifier, method: str | None, label: str | None) -> "Explainer":
        card, labels, advice = stored.card, stored.task.labels, stored.advice
        able = [name for name, one in METHODS.items() if one.needs in card.capabilities and name != "random"]
        if label is not None and label not in labels:
            raise InputError(f"--label {label}: the labels are {', '.join(labels)}.")
        if method is not None and method not in able:
            raise InputError(f"--method {method}: this model has {', '.join(able)}.{suggestion(method, able)}")
        asked = {number: name for number, name in enumerate(labels) if label in (None, name)}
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
        audited = card.analyses["erasure"].settings if "erasure" in card.analyses else {}
        return cls(
            methods, holds_for, stored.space.audit.model_dump() | audited | {"slow_leave_one_out": True}, stored.lines
        )

    def columns(self, loaded: Loaded, flags: np.ndarray, first: int) -> dict[str, pa.Array]:
        """Lists by label, unless one is asked for. `first` counts the examples before these."""
        try:
            scores = TokenCap(loaded.token_cap).run(partial(self._scores, loaded, flags, first))
        finally:
            loaded.model.keep_answers()
        rows, positive = range(len(flags)), flags.tolist()
        by_label = {
            "method": (pa.string(), lambda row, label: self.methods[label]),
            "recommended": (pa.bool_(), lambda row, label: holds(self.holds_for.get(label, ""), positive[row][label])),
            "scores": (_SCORES, lambda row, label: scores.get((row, label))),
        }
        if len(self.methods) == 1:
            return {
                name: pa.array([cell(row, *self.methods) for row in rows], of) for name, (of, cell) in by_label.items()
            }
        return {
            name: pa.array([[cell(row, label) for label in self.methods] for row in rows], pa.list_(of))
            for name, (of, cell) in by_label.items()
        }

    def _scores(
        self, loaded: Loaded, flags: np.ndarray, first: int, token_cap: int
    ) -> dict[tuple[int, int], np.ndarray]:
        """Where they have signs, over 0 speaks for the predicted class."""
        targets = [Target(label, self.lines[label], [name]) for label, name in self.methods.items() if name]
        scores = {}
        for each in explain(
            loaded.model, loaded.corpus, loaded.corpus.rows("test"), targets, self.settings, token_cap, first
        ):
            ((name, values),) = each.scores.items()
            is_against = METHODS[name].signed and not flags[each.row, each.label]
            scores[each.row, each.label] = np.asarray(-values if is_against else values, np.float32)
        return scores
