"""The rules that turn a configuration's audits into answers. `docs/verdicts.md` explains them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from raysweep.findings import Finding
from raysweep.models.capabilities import Capability
from raysweep.verdict.answers import Answer, decide, worse_of
from raysweep.verdict.audited import Audited
from raysweep.verdict.bootstrap import Bootstrap, ratio
from raysweep.verdict.leaderboard import Shares
from raysweep.verdict.terms import MARGINS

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


def ask(audited: Audited, margins: Mapping[str, float] = MARGINS, seed: int = 0) -> Iterator[dict[str, Answer]]:
    """For each label in turn, the answer to each question."""
    bootstrap = Bootstrap(audited.patients, audited.seeds, np.random.default_rng(seed), audited.folds)
    for label in range(audited.labels.shape[1]):
        yield _Inquiry(audited, label, bootstrap, margins).answers()


class _Inquiry:
    """One model and one label. Arrays are (seeds, documents)."""

    def __init__(self, audited: Audited, label: int, bootstrap: Bootstrap, margins: Mapping[str, float]) -> None:
        self._audited, self._label, self._bootstrap, self._margins = audited, label, bootstrap, margins
        self._shares = Shares(audited, label, bootstrap)

    def answers(self) -> dict[str, Answer]:
        asked: dict[str, Callable[[], Answer]] = {
            "helps": self._helps,
            "matters": lambda: self._class_mean("matters", "calibrated_permutation", "permutation"),
            "stable": self._stable,
            "faithful": lambda: self._worse_class(
                lambda name: self._shares.answer("attention", name, self._margins["faithful"])
            ),
            "unique": lambda: self._class_mean("unique", "calibrated_unique", "unique"),
            "plausible": self._plausible,
        }
        lacking = {
            question: Answer.not_asked(reason)
            for capability, (questions, reason) in _NEEDS.items()
            for question in questions.split()
            if capability not in self._audited.capabilities
        }
        if Capability.REWORD | Capability.EXPOSE_ATTENTION in self._audited.capabilities:
            lacking["stable"] = self._stable_when_reworded()
        return {
            name: (lacking.get(name) or answer()).undecided(self._shares.obstacle) for name, answer in asked.items()
        }

    def _helps(self) -> Answer:
        if self._audited.uniform is None:
            return Answer.not_asked("There is no run with uniform attention for this encoder and these seeds.")
        uniform = self._bootstrap.roc_auc(self._shares.truth, self._audited.uniform[..., self._label])
        answer = decide(self._shares.auc - uniform, self._margins["helps"], self._shares.everyone, least=-1)
        return answer.undecided(_AT_THE_CEILING) if uniform[0] > CEILING_AUC else answer

    def _class_mean(self, question: str, column: str, analysis: str) -> Answer:
        shares, values = self._shares, self._shares.columns[column]
        if np.isnan(values).all():
            return Answer.not_asked(f"audit.analyses leaves out {analysis}.")
        return self._worse_class(
            lambda name: decide(
                self._bootstrap.mean(values, shares.classes[name]), self._margins[question], shares.patients(name), 0
            )
        )

    def _stable(self) -> Answer:
        if (by_label := self._audited.seed_jsd) is None:
            return Answer.not_asked("This attention is fixed, so it is the same for every seed.")
        if self._audited.seeds < 2:
            return Answer.not_asked("There is only one seed.")

        def of_class(name: str) -> Answer:
            both, members = by_label[None if None in by_label else self._label], self._shares.classes[name]
            apart, by_chance = (self._bootstrap.pair_total(values * members[:, None]) for values in both)
            return decide(1 - ratio(apart, by_chance), self._margins["stable"], self._shares.patients(name))

        return self._worse_class(of_class)

    def _stable_when_reworded(self) -> Answer:
        if (both := self._audited.wording_jsd) is None:
            return Answer.not_asked("There is only one prompt. Give several wordings to compare their attention.")

        def of_class(name: str) -> Answer:
            apart, by_chance = (self._bootstrap.mean(values[None], self._shares.classes[name]) for values in both)
            return decide(1 - ratio(apart, by_chance), self._margins["stable"], self._shares.patients(name))

        return self._worse_class(of_class)

    def _plausible(self) -> Answer:
        values = self._shares.columns["evidence_precision"]
        marked = ~np.isnan(values) & (self._shares.truth == 1)
        if not marked.any():
            return Answer.not_asked("No evidence is marked in positive test documents, or its audit was left out.")
        patients = self._shares.among(marked, " with the outcome and marked evidence")
        return decide(self._bootstrap.mean(values, marked), self._margins["plausible"], patients)

    def _worse_class(self, of_class: Callable[[str], Answer]) -> Answer:
        if not (names := self._shares.judged):
            left_out = "This label is not among those judged: set audit.sample_labels to all."
            return Answer.not_asked(left_out if self._audited.drops else "audit.analyses leaves out erasure.")
        judged = "both" if len(names) > 1 else names[0]
        return worse_of(replace(of_class(name), predicted=name, judged=judged) for name in names)
