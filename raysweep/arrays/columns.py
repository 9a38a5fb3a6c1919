"""Examples as rows of a table's columns. A unit's id says which row's value stands in which column."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from raysweep.arrays.corpus import Corpus


@dataclass(frozen=True)
class Columns(Corpus):
    frame: pd.DataFrame
    """The examples, and after them the stand-ins: other patients, whose values fill a column that is removed."""
    patients: np.ndarray  # (rows of the frame,)

    @classmethod
    def of(cls, frame: pd.DataFrame, patients: np.ndarray, labels: np.ndarray, splits: np.ndarray) -> Self:
        bounds = np.arange(len(labels) + 1) * frame.shape[1]
        return cls(np.arange(bounds[-1]), bounds, labels, splits, np.empty(0, bool), frame, patients)

    def sources(self, units: np.ndarray) -> np.ndarray:
        """(variants, columns): the row that gives each value. With any removed, each stand-in makes a variant."""
        rows, columns = np.divmod(units, self.frame.shape[1])
        if len(units) == self.frame.shape[1]:
            return rows[None]
        stand_ins = np.arange(len(self.labels), len(self.frame))
        sources = stand_ins[self.patients[stand_ins] != self.patients[rows[0]], None].repeat(
            self.frame.shape[1], axis=1
        )
        sources[:, columns] = rows
        return sources

    def filled(self, sources: np.ndarray) -> pd.DataFrame:
        """Each column keeps its type."""
        taken = (
            column.take(rows).reset_index(drop=True)
            for (_, column), rows in zip(self.frame.items(), sources.T, strict=True)
        )
        return pd.concat(taken, axis=1)
