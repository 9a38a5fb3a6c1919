"""The rules that turn a configuration's audits into answers. `docs/verdicts.md` explains them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from raysweep._util.arrays import LEAST_AUC
from raysweep.findings import Finding
from raysweep.models.capabilities import Capability
from raysweep.models.noise import swamps
from raysweep.verdict.answers import Answer, Patients, counted_over, decide, what_would_decide, worse_of
from raysweep.verdict.audited import Audited
from raysweep.verdict.bootstrap import Bootstrap, interval, over_patients, ratio, seed_pairs
from raysweep.verdict.leaderboard import answers_of
from raysweep.verdict.terms import AT_CHANCE, CLASSES, MARGINS, MAY_BE_REVERSED, SWAMPED

_OF_A_CONFIGURATION = ("helps", "stable")  # the others are about each checkpoint
CEILING_AUC = 0.99
_AT_THE_CEILING = Finding(
    "ceiling",
    "Uniform attention already has a ROC AUC over {auc}, so only a harder task could decide it.",
    auc=str(CEILING_AUC),
)
# The questions that are not asked without each capability. A later reason replaces an earlier one.
_NEEDS = {
    Capability.RETRAIN: ("helps stable", "This needs the model to be trained again, and it was trained elsewhere."),
    Capability.LINEAR_HEAD: ("unique", "This needs a head that is linear in the attention."),
    Capability.PERMUTE_ATTENTION: ("matters", "This needs a model that can be run under other attention."),
    Capability.EXPOSE_ATTENTION: (" ".join(MARGINS), "This needs a model that exposes its attention."),
}


def swamping(noise: float, log_odds: np.ndarray) -> Finding | None:
    """From the test set's, for one label."""
    said = "The model's noise, with an SD of {noise} in log odds, swamps how patients differ, and so any drop."
    return Finding(SWAMPED, said, noise=f"{noise:.2g}") if swamps(noise, log_odds.reshape(-1, 1)) else None


def obstacle(auc: np.ndarray, patients: Patients, slope: np.ndarray, cross_fitted: np.ndarray) -> Finding | None:
    """Why nothing about a label can be answered, from its resampled ROC AUC and its calibration."""
    if (figures := interval(auc := over_patients(auc))) is None:
        return Finding("one_class", "The test set has only one class. It needs patients of the other.")
    estimate, low, high = figures
    if high < 1 - LEAST_AUC:
        worse = "The model is not clearly better than chance: its ROC AUC is at most {high:.2f}. {way}"
        return Finding(AT_CHANCE, worse, high=high, way=MAY_BE_REVERSED)
    if low <= LEAST_AUC:
        return Finding(
            AT_CHANCE,
            "The model is not clearly better than chance: its ROC AUC may be as low as {low:.2f}, and must be over "
            "{least}. {way}",
            low=low,
            least=str(LEAST_AUC),
            way=what_would_decide(auc, LEAST_AUC, patients) if estimate > LEAST_AUC else "Train a better one.",
        )
    if not (slope > 0).all():
        few = "The model cannot be calibrated: that needs more {split} patients of each class."
        return Finding("uncalibrated", few, split="test" if cross_fitted.any() else "validation")
    return None


def ask(audited: Audited, margins: Mapping[str, float] = MARGINS, seed: int = 0) -> Iterator[dict[str, Answer]]:
    """For each label in turn, the answer to each question."""
    of_all, of_one = (
        Bootstrap(audited.patients, seeds, np.random.default_rng(seed), audited.folds) for seeds in (audited.seeds, 1)
    )
    lacking = {
        question: Answer.not_asked(reason)
        for capability, (questions, reason) in _NEEDS.items()
        for question in questions.split()
        if capability not in audited.capabilities
    }
    if Capability.REWORD in audited.capabilities:
        del lacking["stable"]
    for label in range(audited.labels.shape[1]):
        together = _Inquiry(audited, label, range(audited.seeds), of_all, margins)
        apart = [_Inquiry(audited, label, [seed], of_one, margins) for seed in range(audited.seeds)]
        yield {
            question: together.answer(question, lacking)
            if question in _OF_A_CONFIGURATION
            else counted_over([checkpoint.answer(question, lacking) for checkpoint in apart])
            for question in MARGINS
        }


class _Inquiry:
    """One label, and some of a configuration's seeds. Arrays are (seeds, documents)."""

    def __init__(
        self, audited: Audited, label: int, seeds: Sequence[int], bootstrap: Bootstrap, margins: Mapping[str, float]
    ) -> None:
        self._audited, self._label, self._bootstrap, self._margins = audited, label, bootstrap, margins
        self._columns = {name: values[list(seeds), :, label] for name, values in audited.columns.items()}
        self._looks = [audited.looks[seed][label] for seed in seeds if label in audited.looks[seed]]
        self._truth, positive = audited.labels[:, label], self._columns["predicted_positive"] == 1
        self._classes = dict(zip(CLASSES, (~positive, positive), strict=True))

    def answer(self, question: str, lacking: Mapping[str, Answer]) -> Answer:
        asked: dict[str, Callable[[], Answer]] = {
            "helps": self._helps,
            "matters": lambda: self._class_mean("matters", "calibrated_permutation", "permutation"),
            "stable": self._stable_when_reworded if Capability.REWORD in self._audited.capabilities else self._stable,
            "faithful": self._faithful,
            "unique": lambda: self._class_mean("unique", "calibrated_unique", "unique"),
            "plausible": self._plausible,
        }
        return (lacking.get(question) or asked[question]()).undecided(self._obstacle)

    @cached_property
    def _auc(self) -> np.ndarray:
        return self._bootstrap.roc_auc(self._truth, self._columns["log_odds"])

    @cached_property
    def _obstacle(self) -> Finding | None:
        calibration = self._columns["calibration_slope"], self._columns["cross_fitted"]
        noisy = swamping(self._audited.noise, self._columns["log_odds"])
        return noisy or obstacle(self._auc, self._among(), *calibration)

    def _among(self, members: np.ndarray | None = None, kind: str = "") -> Patients:
        members = np.ones((1, len(self._truth)), bool) if members is None else members
        return Patients(self._bootstrap.patients(members), kind, seeds_key=self._audited.seeds_key)

    def _helps(self) -> Answer:
        if self._audited.uniform is None:
            return Answer.not_asked("There is no run with uniform attention for this encoder and these seeds.")
        uniform = self._bootstrap.roc_auc(self._truth, self._audited.uniform[..., self._label])
        answer = decide(self._auc - uniform, self._margins["helps"], self._among(), least=-1)
        return answer.undecided(_AT_THE_CEILING) if uniform[0] > CEILING_AUC else answer

    def _faithful(self) -> Answer:
        if not self._looks:
            return self._unsampled()
        (looks,) = self._looks
        return worse_of(answers_of(looks.board, "attention", None), looks.board.judged)

    def _class_mean(self, question: str, column: str, analysis: str) -> Answer:
        if np.isnan(values := self._columns[column]).all():
            return Answer.not_asked(f"audit.analyses leaves out {analysis}.")
        return self._by_class(question, lambda members: self._bootstrap.mean(values, members), least=0)

    def _stable(self) -> Answer:
        if (by_label := self._audited.seed_jsd) is None:
            return Answer.not_asked("This attention is fixed, so it is the same for every seed.")
        if self._audited.seeds < 2:
            return Answer.not_asked("There is only one seed.")

        def agreement(members: np.ndarray) -> np.ndarray:
            both = by_label[None if None in by_label else self._label]
            in_class = members[seed_pairs(len(members))].sum(axis=1)  # under either seed
            return 1 - ratio(*(self._bootstrap.pair_total(values * in_class) for values in both))

        return self._by_class("stable", agreement)

    def _stable_when_reworded(self) -> Answer:
        if not (by_label := self._audited.wording_jsd):
            return Answer.not_asked("There is only one prompt. Give several wordings to compare their highlights.")
        if (both := by_label.get(None, by_label.get(self._label))) is None:
            return self._unsampled()

        def agreement(members: np.ndarray) -> np.ndarray:
            return 1 - ratio(*(self._bootstrap.mean(values[None], members) for values in both))

        return self._by_class("stable", agreement, among=~np.isnan(both[0]))

    def _plausible(self) -> Answer:
        values = self._columns["evidence_precision"]
        marked = ~np.isnan(values) & (self._truth == 1)
        if not marked.any():
            return Answer.not_asked("No evidence is marked in positive test examples, or its audit was left out.")
        patients = self._among(marked, " with the outcome and marked evidence")
        return decide(self._bootstrap.mean(values, marked), self._margins["plausible"], patients)

    def _by_class(
        self,
        question: str,
        statistic: Callable[[np.ndarray], np.ndarray],
        least: float = -np.inf,
        among: np.ndarray | bool = True,
    ) -> Answer:
        """The worse of the classes that are judged for any of the seeds. `among` is the documents that it has."""
        if not self._looks:
            return self._unsampled()
        classes = {name: members & among for name, members in self._classes.items()}
        answers = {
            name: decide(statistic(members), self._margins[question], self._among(members, f" predicted {name}"), least)
            for name, members in classes.items()
            if any(name in looks.board.judged for looks in self._looks)
        }
        return worse_of(answers)

    def _unsampled(self) -> Answer:
        left_out = "This label is not among those judged: set audit.sample_labels to all."
        return Answer.not_asked(left_out if self._audited.looks[0] else "audit.analyses leaves out erasure.")
