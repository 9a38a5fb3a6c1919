"""Examples as hours by variables, and the variants that erasure makes of them.

A unit is an hour, a variable or a measured cell. Its id holds whose example it is in, its place there, and whose
values fill it.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from raysweep.arrays.corpus import NEW_WORDS, Corpus
from raysweep.arrays.stays import Scaling, Stays

By = Literal["hours", "variables", "cells"]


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
        examples, places = len(self.values), replace(self, by=by).places
        is_unit = ~np.isnan(self.values).reshape(examples, -1) if by == "cells" else np.ones((examples, places), bool)
        is_unit[:, 0] |= ~is_unit.any(axis=1)  # every example has a unit
        rows, own_places = np.nonzero(is_unit)
        ids = (rows * places + own_places) * (examples + 1) + rows
        return replace(self, ids=ids, bounds=np.cumsum([0, *is_unit.sum(axis=1)]), by=by)

    @property
    def places(self) -> int:
        """Cells are numbered hour by hour."""
        _, hours, variables = self.values.shape
        return {"hours": hours, "variables": variables, "cells": hours * variables}[self.by]

    def place_of(self, units: np.ndarray) -> np.ndarray:
        return units // (len(self.values) + 1) % self.places

    def donated(self, units: np.ndarray, donor: np.ndarray) -> np.ndarray:
        """The same places, with another example's values."""
        return units - units % (len(self.values) + 1) + donor[0] % (len(self.values) + 1)

    def inserted(self, units: np.ndarray, others: np.ndarray) -> np.ndarray:
        sources, places = len(self.values) + 1, self.place_of(others)
        moved = (units[0] // sources // self.places * self.places + places) * sources + others % sources
        return np.sort(np.append(units[~np.isin(self.place_of(units), places)], moved))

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
        by_place = self.values.swapaxes(1, 2) if self.by == "variables" else self.values
        by_place = by_place.reshape(len(by_place), self.places, -1) if self.by == "cells" else by_place
        values = by_place[sources.clip(max=len(by_place) - 1), np.arange(self.places)]
        values[sources == len(by_place)] = np.nan
        if self.by == "cells":
            is_donated = (sources != owners // self.places) & (sources != len(by_place))
            values[is_donated, 0] = self._nearest_values(sources[is_donated], np.nonzero(is_donated)[1])
        values = values.swapaxes(1, 2) if self.by == "variables" else values.reshape(-1, *self.values.shape[1:])
        return values, self.descriptors[owners[:, 0] // self.places]

    def _nearest_values(self, rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """A donor was seldom measured in the very hour, and to take that gap would be only to delete."""
        hours, variables = np.divmod(cells, self.values.shape[2])
        series = self.values[rows, :, variables]
        apart = np.where(np.isnan(series), np.inf, np.abs(np.arange(series.shape[1]) - hours[:, None]))
        return series[np.arange(len(series)), apart.argmin(axis=1)]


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
    """The scalings of a grid, from the training examples alone."""

    of_values: Scaling
    of_descriptors: Scaling

    @classmethod
    def fit(cls, grid: Grid) -> "Preparation":
        training = grid.rows("train")

        def scaling(values: np.ndarray) -> Scaling:
            bounds = np.arange(len(values) + 1) * values.shape[1]
            return Scaling.fit(Stays(values.reshape(bounds[-1], values.shape[2]).astype(float), bounds, np.empty(0)))

        return cls(scaling(grid.values[training]), scaling(grid.descriptors[training, None]))

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Preparation":
        return cls(Scaling(*arrays["of_values"]), Scaling(*arrays["of_descriptors"]))

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.array(astuple(scaling)) for name, scaling in vars(self).items()}

    def __call__(self, values: np.ndarray, descriptors: np.ndarray) -> Inputs:
        measured = ~np.isnan(values)
        hours = np.where(measured, np.arange(values.shape[1], dtype=np.int16)[:, None], np.int16(-1))
        sources = np.maximum.accumulate(hours, axis=1)
        carried = np.take_along_axis(values, sources.clip(min=0), axis=1)
        known = np.hstack([self.of_descriptors.standardised(descriptors), ~np.isnan(descriptors)])
        return Inputs(self.of_values.standardised(carried), measured, sources, known)
