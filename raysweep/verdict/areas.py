"""The score of remove and retrain: how far a method's ROC AUC curve lies below a random ranking's."""

import numpy as np

from raysweep._util.columns import Row
from raysweep.verdict.bootstrap import Bootstrap, interval, over_patients, ratio

LEAST_CARRIED = 0.02
"""In ROC AUC, on average over the steps. A mask that is clearly worth more than this carries the label."""
_LEAST_ROOM = 0.02


class Curves:
    """Scores are (steps, seeds, documents), and curves are (steps + 1, the bootstrap's resamples)."""

    def __init__(self, bootstrap: Bootstrap, truth: np.ndarray, unmasked: np.ndarray, by_chance: np.ndarray) -> None:
        """`by_chance` ends with every unit masked. The methods' scores stop a step short of that."""
        self._bootstrap, self._truth = bootstrap, truth
        self._chance = self._roc_aucs(np.concatenate([unmasked[None], by_chance]))
        self._room = np.trapezoid(self._chance - self._chance[-1], axis=0) / len(by_chance)

    def _roc_aucs(self, scores: np.ndarray) -> np.ndarray:
        return np.array([self._bootstrap.roc_auc(self._truth, step) for step in scores])

    def against_chance(self, masked: np.ndarray, controls: list[np.ndarray]) -> Row:
        """`controls` are from the same models, on test documents whose masks, if any, can carry nothing.

        The best of them counts: a random mask hides evidence that a poor method leaves, and no mask is unlike training.
        """
        inner = self._roc_aucs(masked)
        curve = np.concatenate([self._chance[:1], inner, self._chance[-1:]])
        row: Row = {"curve": curve[:, 0].tolist(), "chance_curve": self._chance[:, 0].tolist()}
        if not (room := interval(over_patients(self._room))) or room[1] < _LEAST_ROOM:
            return row | {
                "reason": "Under random masks the models are not clearly better than with all masked: no area."
            }
        area = ratio(np.trapezoid(self._chance - curve, axis=0) / (len(curve) - 1), self._room)
        row |= zip(("area", "low", "high"), interval(area) or (), strict=False)
        carried = (inner - np.max([*map(self._roc_aucs, controls)], axis=0)).mean(axis=0)
        row |= zip(("carried", "carried_low", "carried_high"), interval(over_patients(carried)) or (), strict=False)
        if leaks := row["carried_low"] > LEAST_CARRIED:
            row["reason"] = (
                "Its masks carry the label: the retrained models do worse without them. The area is too low."
            )
        return row | {"leaks": leaks}
