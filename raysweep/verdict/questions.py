"""The rules that turn a model's findings into answers. `docs/verdicts.md` explains them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from raysweep._util.scores import LEAST_AUC
from raysweep.audit.methods import METHODS
from raysweep.models.capabilities import Capability
from raysweep.verdict.bootstrap import Bootstrap, interval, ratio
from raysweep.verdict.findings import Findings
from raysweep.verdict.terms import CHANCE_REASON, FEW_REASON, MARGINS, NO, NOT_ASKED, UNDECIDED, YES

REVISION = 1
CEILING_AUC, LEAST_REFERENCE, LEAST_PATIENTS = 0.99, 0.05, 30
# The questions that are not asked without each capability. A later reason replaces an earlier one.
_NEEDS = {
    Capability.RETRAIN: ("helps stable", "This needs the model to be trained again, and it was trained elsewhere."),
    Capability.LINEAR_HEAD: ("unique", "This needs a head that is linear in the attention."),
    Capability.SUBSTITUTE_ATTENTION: ("matters", "This needs a model that can be run under other attention."),
    Capability.EXPOSE_ATTENTION: (" ".join(MARGINS), "This needs a model that exposes its attention."),
}


@dataclass(frozen=True)
class Answer:
    answer: str
    reason: str | None = None
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    predicted: str | None = None
    """The predicted class whose answer this is, where classes are judged apart."""
    judged: str | None = None
    """The classes that were judged: `negative`, `positive` or `both`."""

    def undecided(self, reason: str) -> "Answer":
        if self.answer != NOT_ASKED:
            return replace(self, answer=UNDECIDED, reason=reason)
        return replace(self, reason=f"{self.reason} {reason}") if CHANCE_REASON in reason else self


def ask(findings: Findings, margins: Mapping[str, float] = MARGINS, seed: int = 0) -> Iterator[dict[str, Answer]]:
    """For each label in turn, the answer to each question."""
    bootstrap = Bootstrap(findings.patients, len(findings.columns["predictions"]), np.random.default_rng(seed))
    for label in range(findings.labels.shape[1]):
        yield _Inquiry(findings, label, bootstrap, margins).answers()


class _Inquiry:
    """One model and one label. Arrays are (seeds, documents)."""

    def __init__(self, findings: Findings, label: int, bootstrap: Bootstrap, margins: Mapping[str, float]) -> None:
        self._findings, self._label, self._bootstrap, self._margins = findings, label, bootstrap, margins
        self._truth = findings.labels[:, label]
        self._columns = {name: values[..., label] for name, values in findings.columns.items()}
        self._auc = bootstrap.roc_auc(self._truth, self._columns["predictions"])
        self._weights = np.nan_to_num(self._columns["sample_weight"])
        positive = self._columns["predictions"] >= 0.5
        self._classes = {"negative": ~positive, "positive": positive}
        self._references = {
            name: self._reference(members) for name, members in self._classes.items() if self._weights[members].any()
        }
        # Where deleting tokens changes nothing, as in a note with no finding, attention has nothing to explain.
        largest = max((reference[0] for reference in self._references.values()), default=0)
        self._judged = [name for name, found in self._references.items() if found[0] >= min(largest, largest / 2)]

    def answers(self) -> dict[str, Answer]:
        found = {
            "helps": self._helps(),
            "matters": self._class_mean("matters", "permutation_by_label", "permutation"),
            "stable": self._stable(),
            "faithful": self._worse_class(self._faithful, sampled=True),
            "unique": self._class_mean("unique", "unique", "unique"),
            "plausible": self._plausible(),
        }
        for capability, (questions, reason) in _NEEDS.items():
            if capability not in self._findings.capabilities:
                found |= dict.fromkeys(questions.split(), Answer(NOT_ASKED, reason))
        obstacle = self._obstacle()
        return {question: answer.undecided(obstacle) if obstacle else answer for question, answer in found.items()}

    def _obstacle(self) -> str | None:
        if (auc := interval(self._auc)) is None:
            return "The test set has only one class."
        if auc[1] <= LEAST_AUC:
            return f"{CHANCE_REASON}: its ROC AUC may be as low as {auc[1]:.2f}, and must be over {LEAST_AUC}."
        most = max(self._bootstrap.patients(self._classes[name]) for name in self._judged or self._classes)
        return _too_few(most, "the predicted class that is judged")

    def _helps(self) -> Answer:
        if self._findings.uniform is None:
            return Answer(NOT_ASKED, "There is no run with uniform attention for this encoder and these seeds.")
        uniform = self._bootstrap.roc_auc(self._truth, self._findings.uniform[..., self._label])
        answer = self._decide("helps", self._auc - uniform)
        ceiling = f"Uniform attention already has a ROC AUC over {CEILING_AUC}."
        return answer.undecided(ceiling) if uniform[0] > CEILING_AUC else answer

    def _class_mean(self, question: str, column: str, analysis: str) -> Answer:
        values = self._columns[column]
        if np.isnan(values).all():
            return Answer(NOT_ASKED, f"audit.analyses leaves out {analysis}.")
        return self._worse_class(lambda name: self._decide(question, self._bootstrap.mean(values, self._classes[name])))

    def _stable(self) -> Answer:
        if (by_label := self._findings.seed_jsd) is None:
            return Answer(NOT_ASKED, "This attention is fixed, so it is the same for every seed.")
        if len(self._weights) < 2:
            return Answer(NOT_ASKED, "There is only one seed.")

        def of_class(name: str) -> Answer:
            both = by_label[None if None in by_label else self._label]
            apart, by_chance = (self._bootstrap.pair_total(values * self._classes[name][:, None]) for values in both)
            return self._decide("stable", 1 - ratio(apart, by_chance))

        return self._worse_class(of_class)

    def _faithful(self, name: str) -> Answer:
        reference = self._references[name]
        answer = self._decide("faithful", ratio(self._gain("attention", self._classes[name]), reference))
        flat = f"No ranking's deletions move the output by {LEAST_REFERENCE} more than random ones do."
        return answer.undecided(flat) if reference[0] < LEAST_REFERENCE else answer

    def _plausible(self) -> Answer:
        values = self._columns["evidence_precision"]
        marked = ~np.isnan(values) & (self._truth == 1)
        if not marked.any():
            return Answer(NOT_ASKED, "No evidence is marked in positive test documents, or its audit was left out.")
        answer = self._decide("plausible", self._bootstrap.mean(values, marked))
        few = _too_few(self._bootstrap.patients(marked), "the positives with marked evidence")
        return answer.undecided(few) if few else answer

    def _gain(self, ranking: str, members: np.ndarray) -> np.ndarray:
        excess = self._columns[f"{ranking}_erasure"] - self._columns["random_erasure"]
        return self._bootstrap.mean(excess, self._weights * members)

    def _reference(self, members: np.ndarray) -> np.ndarray:
        able = self._findings.capabilities
        rankings = [name for name, method in METHODS.items() if method.reference_with and method.reference_with in able]
        return np.max([self._gain(ranking, members) for ranking in rankings or ["random"]], axis=0)

    def _worse_class(self, of_class: Callable[[str], Answer], *, sampled: bool = False) -> Answer:
        if not self._judged:
            return Answer(NOT_ASKED, "Erasure did not run for this label: see audit.sample_labels and audit.analyses.")
        answers, judged = [], "both" if len(self._judged) > 1 else self._judged[0]
        for name in self._judged:
            answer, members = replace(of_class(name), predicted=name, judged=judged), self._classes[name]
            patients = self._bootstrap.patients(members & (self._weights > 0) if sampled else members)
            few = _too_few(patients, f"{'the sample of ' * sampled}those predicted {name}")
            answers.append(answer.undecided(few) if few else answer)
        return min(answers, key=lambda answer: ([NO, UNDECIDED, YES].index(answer.answer), answer.estimate or 0))

    def _decide(self, question: str, statistic: np.ndarray) -> Answer:
        if (found := interval(statistic)) is None:
            return Answer(UNDECIDED, "The statistic is undefined for this model.")
        _, low, high = found
        if low <= self._margins[question] <= high:
            return Answer(UNDECIDED, "The interval includes the margin.", *found)
        return Answer(YES if low > self._margins[question] else NO, None, *found)


def _too_few(patients: float, where: str) -> str | None:
    return f"{FEW_REASON}: under {LEAST_PATIENTS} in {where}." if patients < LEAST_PATIENTS else None
