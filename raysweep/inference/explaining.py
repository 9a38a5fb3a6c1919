"""Which method explains each label of a stored classifier, and its scores for new examples."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from raysweep._util.spelling import suggestion
from raysweep.audit.calibration import Calibration
from raysweep.audit.documents import Extras
from raysweep.audit.methods import METHODS
from raysweep.audit.methods.base import Sample
from raysweep.errors import InputError
from raysweep.inference.stored import StoredClassifier
from raysweep.models.capabilities import Model
from raysweep.models.memory import TokenCap
from raysweep.results.recommendations import holds
from raysweep.units.corpus import Corpus

_SCORES = pa.list_(pa.float32())


@dataclass(frozen=True)
class Explainer:
    methods: dict[int, str | None]
    """By the number of each label that is asked for. None where nothing is recommended."""
    holds_for: dict[int, str]
    """The predicted classes, for each label whose method is the recommended one."""
    settings: Mapping[str, Any]

    @classmethod
    def of(cls, stored: StoredClassifier, method: str | None, label: str | None) -> "Explainer":
        trial, labels, advice = stored.trial, stored.task.labels, stored.advice
        able = [name for name, one in METHODS.items() if one.needs in trial.capabilities and name != "random"]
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
                f"{trial.title}: no method is recommended. {why} To export one all the same, add --method with one "
                f"of {', '.join(able)}."
            )
        methods = {number: method or advised.get(number) for number in asked}
        holds_for = {n: advice.loc[asked[n], "holds_for"] for n in advised if advised[n] == methods[n]}
        audited = trial.analyses["erasure"].settings if "erasure" in trial.analyses else {}
        return cls(methods, holds_for, stored.space.audit.model_dump() | audited | {"slow_leave_one_out": True})

    def columns(
        self, model: Model, corpus: Corpus, calibration: Calibration, token_cap: int, first: int
    ) -> dict[str, pa.Array]:
        """Lists by label, unless one is asked for. `first` counts the examples before these."""
        try:
            scores = TokenCap(token_cap).run(partial(self._scores, model, corpus, calibration, first))
        finally:
            model.keep_answers()
        rows, positive = range(len(corpus.lengths)), calibration.positive.tolist()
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
        self, model: Model, corpus: Corpus, calibration: Calibration, first: int, token_cap: int
    ) -> dict[tuple[int, int], np.ndarray]:
        found, rows, extras = {}, corpus.rows("test"), Extras(calibration=calibration)
        for group in corpus.groups(rows, token_cap):
            for own, (seen, readings, _) in enumerate(model.read(corpus, rows[group], token_cap)):
                beside = extras.for_label(own) if model.per_label else extras
                read = map(beside.document, readings, rows[group].tolist())
                documents = [replace(one, position=first + one.position) for one in read]
                for label, name in self.methods.items():
                    if name is None or (model.per_label and label != own):
                        continue
                    pairs = [(document, 0 if model.per_label else label) for document in documents]
                    scores = METHODS[name].scores(Sample(seen, pairs, self.settings, token_cap)) or []
                    for row, values in zip(rows[group].tolist(), scores, strict=True):
                        is_against = METHODS[name].signed and not calibration.positive[row, label]
                        found[row, label] = np.asarray(-values if is_against else values, np.float32)
        return found
