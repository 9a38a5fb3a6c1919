"""How far each explanation gets from chance towards the limit, in each predicted class of one label."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from raysweep._util.scores import LEAST_AUC
from raysweep.audit.methods import METHODS
from raysweep.audit.removal.drops import CHANCE, LIMIT
from raysweep.findings import Finding
from raysweep.verdict.answers import Answer, Patients, decide, what_would_decide
from raysweep.verdict.audited import Audited
from raysweep.verdict.bootstrap import Bootstrap, interval, over_patients, ratio
from raysweep.verdict.terms import AT_CHANCE, MAY_BE_REVERSED, UNDECIDED

LEAST_ROOM = 0.05
DELETION, REPLACEMENT = "drop", "replacement_drop"
_FLAT = Finding(
    "flat",
    "No choice of units moves the output by {room} more than a random one does, so more patients would not decide it.",
    room=str(LEAST_ROOM),
)


class Shares:
    """For one checkpoint, or for a configuration's seeds together. Arrays are (seeds, documents)."""

    def __init__(self, audited: Audited, label: int, bootstrap: Bootstrap) -> None:
        self.bootstrap, self.drops, self.truth = bootstrap, audited.drops.get(label, {}), audited.labels[:, label]
        self.columns = {name: values[..., label] for name, values in audited.columns.items()}
        positive = self.columns["predicted_positive"] == 1
        self.classes = {"negative": ~positive, "positive": positive}
        self._seeds_key = audited.seeds_key
        self._limits: dict[tuple[bytes, str], np.ndarray] = {}
        sampled = [name for name in self.classes if self.drops and self.weights(LIMIT, name).any()]
        self.limits = {name: self.mean(LIMIT, self.weights(LIMIT, name))[0] for name in sampled}
        # Where deleting changes little, as in a note with no finding, there is nothing to point at.
        largest = max(self.limits.values(), default=0)
        self.judged = [name for name, limit in self.limits.items() if limit >= min(largest, largest / 2)]

    @cached_property
    def auc(self) -> np.ndarray:
        return self.bootstrap.roc_auc(self.truth, self.columns["log_odds"])

    @cached_property
    def obstacle(self) -> Finding | None:
        """Why nothing about this label can be answered."""
        if (auc := interval(over_patients(self.auc))) is None:
            return Finding("one_class", "The test set has only one class. It needs patients of the other.")
        if auc[2] < 1 - LEAST_AUC:
            worse = "The model is not clearly better than chance: its ROC AUC is at most {high:.2f}. {way}"
            return Finding(AT_CHANCE, worse, high=auc[2], way=MAY_BE_REVERSED)
        if auc[1] <= LEAST_AUC:
            hopeful = auc[0] > LEAST_AUC
            return Finding(
                AT_CHANCE,
                "The model is not clearly better than chance: its ROC AUC may be as low as {low:.2f}, and must be over "
                "{least}. {way}",
                low=auc[1],
                least=str(LEAST_AUC),
                way=what_would_decide(over_patients(self.auc), LEAST_AUC, self.everyone)
                if hopeful
                else "Train a better one.",
            )
        if not (self.columns["calibration_slope"] > 0).all():
            few = "The model cannot be calibrated: that needs more {split} patients of each class."
            return Finding("uncalibrated", few, split="test" if self.columns["cross_fitted"].any() else "validation")
        counts = (self.patients(name) for name in self.judged or self.classes)
        return max(counts, key=lambda patients: patients.count).shortfall()

    @property
    def everyone(self) -> Patients:
        return self.among(np.ones((1, len(self.truth)), bool))

    def among(self, members: np.ndarray, kind: str = "") -> Patients:
        return Patients(self.bootstrap.patients(members), kind, seeds_key=self._seeds_key)

    def patients(self, predicted: str, method: str | None = None) -> Patients:
        """The test set's, or those in a method's sample."""
        weights = self.classes[predicted] if method is None else self.weights(method, predicted)
        count = self.bootstrap.patients(weights > 0)
        unsampled = self.bootstrap.patients(self.classes[predicted]) - count if weights.max() > 1 else 0
        return Patients(count, f" predicted {predicted}", unsampled, self._seeds_key)

    def weights(self, method: str, predicted: str) -> np.ndarray:
        return np.nan_to_num(self.drops[method].weight) * self.classes[predicted]

    def coverage(self, method: str) -> float:
        """The share of the judged classes' documents that a method's sample stands for."""
        own, whole = (sum(self.weights(one, name).sum() for name in self.judged) for one in (method, LIMIT))
        return own / whole

    def mean(self, method: str, weights: np.ndarray, removal: str = DELETION) -> np.ndarray:
        return self.bootstrap.mean(getattr(self.drops[method], removal), weights)

    def share(self, method: str, weights: np.ndarray, removal: str = DELETION) -> np.ndarray:
        own, chance = (self.mean(name, weights, removal) for name in (method, CHANCE))
        return np.minimum(ratio(own - chance, self.limit(weights, removal) - chance), 1)

    def limit(self, weights: np.ndarray, removal: str) -> np.ndarray:
        """The best deletion's units need not be the best to replace, so there a method that does better sets it."""
        rivals = [name for name in METHODS if name in self.drops and removal == REPLACEMENT]
        if (key := (weights.tobytes(), removal)) not in self._limits:
            self._limits[key] = np.fmax.reduce([self.mean(name, weights, removal) for name in (LIMIT, *rivals)])
        return self._limits[key]

    def checks(self, method: str, predicted: str, margin: float) -> tuple[Answer, Answer]:
        """By deletion, and by replacement."""
        weights, patients = self.weights(method, predicted), self.patients(predicted, method)

        def check(removal: str) -> Answer:
            answer = decide(self.share(method, weights, removal), margin, patients)
            if self.limit(weights, removal)[0] - self.mean(CHANCE, weights, removal)[0] < LEAST_ROOM:
                # A ratio of two figures so near 0 could be anything.
                return Answer(UNDECIDED, patients.shortfall() or _FLAT)
            return answer

        return check(DELETION), check(REPLACEMENT)

    def answer(self, method: str, predicted: str, margin: float) -> Answer:
        return agreed(*self.checks(method, predicted, margin))


def agreed(deletion: Answer, replacement: Answer) -> Answer:
    """Deletion's answer stands only if replacement gives it too."""
    if deletion.answer in (UNDECIDED, replacement.answer):
        return deletion
    reason = Finding(
        "operators_differ",
        "Deleting units says {deleted}, but replacing them by another patient's says {replaced}{share}. {way}",
        deleted=deletion.answer,
        replaced=replacement.answer,
        share=""
        if replacement.estimate is None
        else Finding("", ", with a share of {share:.2f}", share=replacement.estimate),
        way=replacement.reason or "They conflict, so more patients would not decide it.",
    )
    return replace(deletion, answer=UNDECIDED, reason=reason)
