"""What a model of series takes each of a table's variables to mean. It is learnt once, and then only applied."""

from collections.abc import Iterator, Sequence
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

Kind = Literal["number", "truth", "category", "occurrence"]
LetterCase = Literal["matters", "ignored"]


class Meaning(BaseModel):
    """Which of a table's rows fill one of a model's inputs."""

    name: str
    """The input's."""
    variable: str
    """As the table spells it."""
    kind: Kind
    """A truth is a number that may be written as yes or no. An occurrence is a row with no value."""
    result: str = ""
    """A category's."""
    units: dict[str, float] = {}
    """What a value in each is multiplied by. A value with no unit is taken as it is."""

    @property
    def is_measured(self) -> bool:
        return self.kind in ("number", "truth")

    @property
    def unit(self) -> str | None:
        return next((unit for unit, factor in self.units.items() if factor == 1), None)


class Codebook(BaseModel):
    variables: list[Meaning]
    descriptors: list[Meaning] = []
    letter_case: LetterCase | None = None
    """None where the training table left it open."""
    longest_result: int | None = None
    """Where a result is cut, for a model that was trained so."""

    @classmethod
    def of_columns(
        cls,
        variables: Sequence[str],
        values: np.ndarray,
        descriptors: Sequence[str] = (),
        static: np.ndarray | None = None,
    ) -> Self:
        """For a table with a column a variable. The last axis of each array is its names'."""
        return cls(variables=[*_columns(variables, values)], descriptors=[*_columns(descriptors, static)])

    @property
    def meanings(self) -> list[Meaning]:
        return self.variables + self.descriptors


def names_of(meanings: Sequence[Meaning]) -> list[str]:
    return list(dict.fromkeys(meaning.name for meaning in meanings))


def _columns(names: Sequence[str], values: np.ndarray | None) -> Iterator[Meaning]:
    for place, name in enumerate(names):
        assert values is not None
        column = values[..., place]
        measured = column[~np.isnan(column)]
        is_truth = measured.size and np.isin(measured, (0, 1)).all()
        yield Meaning(name=name, variable=name, kind="truth" if is_truth else "number")
