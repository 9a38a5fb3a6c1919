"""How far each explanation gets from chance towards the limit, in each predicted class of one label."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from raysweep._util.scores import LEAST_AUC
from raysweep.audit.methods import METHODS
from raysweep.audit.removal.drops import CHANCE, LIMIT
from raysweep.verdict.answers import Answer, Patients, decide, what_would_decide
from raysweep.verdict.bootstrap import Bootstrap, interval, over_patients, ratio
from raysweep.verdict.findings import Findings
from raysweep.verdict.terms import CHANCE_REASON, REVERSED, UNDECIDED

LEAST_ROOM = 0.05
DELETION, REPLACEMENT = "drop", "replacement_drop"


class Shares:
    """For one checkpoint, or for a configuration's seeds together. Arrays are (seeds, documents)."""

    def __init__(self, findings: Findings, label: int, bootstrap: Bootstrap) -> None:
        self.bootstrap, self.drops, self.truth = bootstrap, findings.drops.get(label, {}), findings.labels[:, label]
        self.columns = {name: values[..., label] for name, values in findings.columns.items()}
        positive = self.columns["predicted_positive"] == 1
        self.classes = {"negative": ~positive, "positive": positive}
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
    def obstacle(self) -> str | None:
        """Why nothing about this label can be answered."""
        everyone = Patients(self.bootstrap.patients(np.ones((1, len(self.truth)), bool)))
        if (auc := interval(over_patients(self.auc))) is None:
            return "The test set has only one class. It needs patients of the other."
        if auc[2] < 1 - LEAST_AUC:
            return f"{CHANCE_REASON}: its ROC AUC is at most {auc[2]:.2f}. {REVERSED}"
        if auc[1] <= LEAST_AUC:
            hopeful = auc[0] > LEAST_AUC
            way = what_would_decide(over_patients(self.auc), LEAST_AUC, everyone) if hopeful else "Train a better one."
            return f"{CHANCE_REASON}: its ROC AUC may be as low as {auc[1]:.2f}, and must be over {LEAST_AUC}. {way}"
        if not (self.columns["calibration_slope"] > 0).all():
            rows = "test" if self.columns["cross_fitted"].any() else "validation"
            return f"The model cannot be calibrated: that needs more {rows} patients of each class."
        counts = (self.patients(name) for name in self.judged or self.classes)
        return max(counts, key=lambda patients: patients.count).shortfall()

    def patients(self, predicted: str, method: str | None = None) -> Patients:
        """The test set's, or those in a method's sample."""
        weights = self.classes[predicted] if method is None else self.weights(method, predicted)
        count = self.bootstrap.patients(weights > 0)
        unsampled = self.bootstrap.patients(self.classes[predicted]) - count if weights.max() > 1 else 0
        return Patients(count, f" predicted {predicted}", unsampled)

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
                flat = f"No choice of units moves the output by {LEAST_ROOM} more than a random one does"
                # A ratio of two figures so near 0 could be anything.
                return Answer(UNDECIDED, patients.shortfall() or f"{flat}, so more patients would not decide it.")
            return answer

        return check(DELETION), check(REPLACEMENT)

    def answer(self, method: str, predicted: str, margin: float) -> Answer:
        return agreed(*self.checks(method, predicted, margin))


def agreed(deletion: Answer, replacement: Answer) -> Answer:
    """Deletion's answer stands only if replacement gives it too."""
    if deletion.answer in (UNDECIDED, replacement.answer):
        return deletion
    share = "" if replacement.estimate is None else f", with a share of {replacement.estimate:.2f}"
    said = f"Deleting units says {deletion.answer}, but replacing them by another patient's says {replacement.answer}"
    way = replacement.reason or "They conflict, so more patients would not decide it."
    return replace(deletion, answer=UNDECIDED, reason=f"{said}{share}. {way}")
