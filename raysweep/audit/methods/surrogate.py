"""Each unit's coefficient in a Lasso of the log odds on random deletions (Cohen-Wang et al., 2024)."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso

from raysweep._util.references import Reference
from raysweep.audit.documents import Document
from raysweep.audit.methods.base import Method, Sample
from raysweep.models.capabilities import Capability

MASKS = 64
_PENALTY = 0.01  # with both sides at unit SD, so that the model's scale bears on nothing
_DRAWS = 3  # a stream of random numbers apart from those that break ties


def _masks(document: Document, seed: int) -> np.ndarray:
    """Each keeps a unit with probability ½. One that would keep none keeps all."""
    kept = document.generator(seed, _DRAWS).random((MASKS, len(document.units))) < 0.5
    return kept | ~kept.any(axis=1, keepdims=True)


def _coefficients(kept: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    if np.ptp(log_odds) < 1e-12:
        return np.zeros(kept.shape[1])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # with more units than masks
        return 2 * log_odds.std() * Lasso(_PENALTY).fit(2.0 * kept, log_odds / log_odds.std()).coef_


def _scores(sample: Sample) -> list[np.ndarray]:
    found, model = [], sample.model
    for document, label in sample.pairs:
        kept = _masks(document, sample.settings["seed"])
        logits = model.logits_of([document.units[mask] for mask in kept], sample.token_cap)
        found.append(_coefficients(kept, model.link.log_odds(logits)[:, label]))
    return found


METHOD = Method(
    title="Surrogate",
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
    passes=lambda *_: MASKS,
)
