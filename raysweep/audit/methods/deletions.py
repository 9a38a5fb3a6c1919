"""The methods that need only the model's answers, with some units deleted."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from raysweep.audit.documents import Document
from raysweep.audit.methods.base import Method, Sample
from raysweep.audit.settings import Setting
from raysweep.literature import Reference
from raysweep.models.capabilities import Capability

MASKS = 64
_PENALTY = 0.01  # with both sides at unit SD, so that the model's scale bears on nothing
_DRAWS = 3  # a stream of random numbers apart from those that break ties


def is_affordable(sample: Sample) -> bool:
    return sample.settings["slow_leave_one_out"] or Capability.DELETE_CHEAPLY in sample.model.capabilities


def _falls(sample: Sample, measure: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray] | None:
    if not is_affordable(sample):
        return None
    without = sample.shared.setdefault("loo", {})
    new = {document.position: document.units for document, _ in sample.pairs if document.position not in without}
    without |= zip(new, sample.model.leave_each_out([*new.values()], sample.token_cap) if new else (), strict=True)
    return [(measure(one.logits) - measure(without[one.position]))[:, label] for one, label in sample.pairs]


LOO = Method(
    title="leave-one-out",
    meaning="how far the prediction moves when each {unit} alone is removed",
    reference=Reference(
        "li2016",
        "Li, Jiwei and Monroe, Will and Jurafsky, Dan",
        2016,
        "Understanding Neural Networks through Representation Erasure",
        "arXiv:1612.08220",
        "misc",
    ),
    scores=lambda sample: _falls(sample, sample.model.link.log_odds),
    needs=Capability.SCORE,
    signed=True,
    passes=lambda _, units: 1 + units,
    settings=[Setting("slow_leave_one_out", False)],
    for_columns=lambda sample: _falls(sample, sample.model.link),
)
"""The fall in the label's log odds when a unit is deleted."""


def _mask_count(settings: Mapping[str, Any]) -> int:
    return settings.get("masks", MASKS)


def _masks(document: Document, seed: int, count: int) -> np.ndarray:
    """Each keeps a unit with probability ½. One that would keep none keeps all."""
    kept = document.generator(seed, _DRAWS).random((count, len(document.units))) < 0.5
    return kept | ~kept.any(axis=1, keepdims=True)


def _coefficients(kept: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import Lasso

    if np.ptp(log_odds) < 1e-12:
        return np.zeros(kept.shape[1])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # with more units than masks
        return 2 * log_odds.std() * Lasso(_PENALTY).fit(2.0 * kept, log_odds / log_odds.std()).coef_


def _scores(sample: Sample) -> list[np.ndarray]:
    found, model = [], sample.model
    for document, label in sample.pairs:
        kept = _masks(document, sample.settings["seed"], _mask_count(sample.settings))
        logits = model.logits_of([document.units[mask] for mask in kept], sample.token_cap)
        found.append(_coefficients(kept, model.link.log_odds(logits)[:, label]))
    return found


SURROGATE = Method(
    title="surrogate",
    meaning="each {unit}'s effect on the prediction, over many random removals",
    reference=Reference(
        "cohenwang2024",
        "Cohen-Wang, Benjamin and Shah, Harshay and Georgiev, Kristian and Madry, Aleksander",
        2024,
        "ContextCite: Attributing Model Generation to Context",
        "arXiv:2409.00729",
        "misc",
    ),
    scores=_scores,
    needs=Capability.FEW_UNITS,
    signed=True,
    passes=lambda settings, _: _mask_count(settings),
)
"""Each unit's coefficient in a Lasso of the log odds on random deletions (Cohen-Wang et al., 2024)."""
