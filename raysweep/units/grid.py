"""Examples as hours by variables, and the variants that erasure makes of them.

A unit is an hour or a variable. Its id holds whose example it is in, its place there, and whose values fill it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from raysweep.units.corpus import NEW_WORDS, Corpus
from raysweep.units.stays import CLIP, Scaling, Stays

By = Literal["hours", "variables"]


@dataclass(frozen=True)
class Grid(Corpus):
    values: np.ndarray  # (examples, hours, variables), NaN where nothing was measured
    descriptors: np.ndarray  # (examples, descriptors)
    by: By

    @classmethod
    def of(cls, values: np.ndarray, descriptors: np.ndarray, labels: np.ndarray, splits: np.ndarray) -> "Grid":
        nothing = np.empty(0, int)
        return cls(nothing, nothing, labels, splits, nothing, values, descriptors, "hours").divided("hours")

    def divided(self, by: By) -> "Grid":
        rows, places = np.arange(len(self.values))[:, None], self.values.shape[1 if by == "hours" else 2]
        ids = (rows * places + np.arange(places)) * (len(rows) + 1) + rows
        return replace(self, ids=ids.ravel(), bounds=np.arange(len(rows) + 1) * places, by=by)

    @property
    def places(self) -> int:
        return int(self.bounds[1])

    def place_of(self, units: np.ndarray) -> np.ndarray:
        return units // (len(self.values) + 1) % self.places

    def donated(self, units: np.ndarray, donor: np.ndarray) -> np.ndarray:
        """The same hours or variables, with another example's values."""
        return units - units % (len(self.values) + 1) + donor[0] % (len(self.values) + 1)

    def completed(self, units: np.ndarray) -> np.ndarray:
        """With an unmeasured unit in the place of each that was deleted."""
        nobody = len(self.values)
        first = units[0] // (nobody + 1) // self.places * self.places
        whole = (first + np.arange(self.places)) * (nobody + 1) + nobody
        whole[self.place_of(units)] = units
        return whole

    def with_new_words(self, rows: np.ndarray, places: np.ndarray, words: np.ndarray) -> "Grid":
        """By hours. Each word is a new variable, which is measured only where it is planted."""
        added = np.full((*self.values.shape[:2], len(NEW_WORDS)), np.nan, self.values.dtype)
        added[rows, places, words] = 1
        return replace(self, values=np.concatenate([self.values, added], axis=2))

    def masked(self, hidden: np.ndarray) -> "Grid":
        nobody = len(self.values)
        return replace(self, ids=np.where(hidden, self.ids - self.ids % (nobody + 1) + nobody, self.ids))

    def restored(self, plain: Corpus, where: np.ndarray) -> "Grid":
        """A model reads its own grid's values, so the most that can be done is to leave those hours unmeasured."""
        return self.masked(np.isin(np.arange(len(self.ids)), where))

    def filled(self, whole: np.ndarray | Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The values and the descriptors of (variants, places) units."""
        owners, sources = np.divmod(np.asarray(whole), len(self.values) + 1)
        by_place = self.values if self.by == "hours" else self.values.swapaxes(1, 2)
        values = by_place[sources.clip(max=len(by_place) - 1), np.arange(self.places)]
        values[sources == len(by_place)] = np.nan
        return values if self.by == "hours" else values.swapaxes(1, 2), self.descriptors[owners[:, 0] // self.places]


class Inputs(NamedTuple):
    values: np.ndarray
    """(examples, hours, variables): standardised, and carried forward or else the median."""
    measured: np.ndarray
    source_hours: np.ndarray
    """The hour at which each value was measured, or −1."""
    descriptors: np.ndarray
    """(examples, 2 × descriptors): standardised, and whether each is known."""


@dataclass(frozen=True)
class Preparation:
    """Imputation and scaling, from the training examples alone."""

    of_values: Scaling
    of_descriptors: Scaling

    @classmethod
    def fit(cls, grid: Grid) -> "Preparation":
        training = grid.rows("train")

        def scaling(values: np.ndarray) -> Scaling:
            if not values.shape[2]:
                return Scaling(*np.empty((5, 0)))
            bounds = np.arange(len(values) + 1) * values.shape[1]
            return Scaling.fit(Stays(values.reshape(-1, values.shape[2]).astype(float), bounds, np.empty(0)))

        return cls(scaling(grid.values[training]), scaling(grid.descriptors[training, None]))

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Preparation":
        return cls(Scaling(*arrays["of_values"]), Scaling(*arrays["of_descriptors"]))

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.array(list(vars(scaling).values())) for name, scaling in vars(self).items()}

    def __call__(self, values: np.ndarray, descriptors: np.ndarray) -> Inputs:
        measured = ~np.isnan(values)
        hours = np.where(measured, np.arange(values.shape[1], dtype=np.int16)[:, None], np.int16(-1))
        sources = np.maximum.accumulate(hours, axis=1)
        carried = np.take_along_axis(values, sources.clip(min=0), axis=1)
        known = np.hstack([standardised(self.of_descriptors, descriptors), ~np.isnan(descriptors)])
        return Inputs(standardised(self.of_values, carried), measured, sources, known)


def standardised(scaling: Scaling, values: np.ndarray) -> np.ndarray:
    """In float32. What is missing takes the median."""
    median, low, high, mean, sd = (field.astype(np.float32) for field in vars(scaling).values())
    centred = np.where(np.isnan(values), median, values).clip(low, high) - mean
    return (centred / np.where(sd > 0, sd, np.inf)).clip(-CLIP, CLIP).astype(np.float32, copy=False)
