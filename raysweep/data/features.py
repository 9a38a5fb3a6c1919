"""Examples that are each one row of a table's columns, as a user's model of those is given them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from raysweep.data.examples import Examples, at
from raysweep.errors import InputError
from raysweep.store.entries import Codebook, Kind, Meaning

_REVISION = 1


@dataclass(frozen=True, kw_only=True)
class FeatureCohort(Examples):
    """Its `examples` also have each one's `row`, counted from 0 in a table with types."""

    features: pd.DataFrame

    @cached_property
    def id(self) -> str:
        types = [repr(getattr(dtype, "categories", pd.Index([dtype])).tolist()) for dtype in self.features.dtypes]
        content = self._digest(types, *(column.astype(object) for _, column in self.features.items()))
        return self._id("columns", _REVISION, features=list(self.features), content=content)

    @property
    def codebook(self) -> Codebook:
        meanings = (Meaning(name=name, variable=name, kind=_kind(column)) for name, column in self.features.items())
        return Codebook(variables=list(meanings))

    def taken(self, rows: np.ndarray) -> Self:
        return replace(super().taken(rows), features=at(self.features, rows))

    def followed_by(self, other: Self) -> Self:
        """This one may have no rows left, and still gives the types."""
        both = [self.features, other.typed_as(self.features)]
        return replace(super().followed_by(other), features=pd.concat(both, ignore_index=True))

    def typed_as(self, like: pd.DataFrame) -> pd.DataFrame:
        """A model may know a category by its number, so each must keep the one that it had."""
        typed = self.features.copy()
        for name, dtype in like.dtypes.items():
            if isinstance(dtype, pd.CategoricalDtype):
                if (unknown := typed[name].notna() & ~typed[name].isin(dtype.categories)).any():
                    example = self.examples["row"][unknown.idxmax()] + 1
                    raise InputError(
                        f"{self.origin}, example {example}, column '{name}': the model has no such category."
                    )
                typed[name] = typed[name].astype(object).astype(dtype)
            elif dtype.kind in "fO":
                typed[name] = typed[name].astype(dtype)
        return typed


def _kind(column: pd.Series) -> Kind:
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column.infer_objects()
    return "truth" if values.dtype.kind == "b" else "number" if values.dtype.kind in "iuf" else "category"
