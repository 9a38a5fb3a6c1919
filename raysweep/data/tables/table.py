"""A table's cells, finding the wanted columns in its header, and how it wrote what can be read in two ways."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from raysweep._util.wording import plain_name, suggestion
from raysweep.errors import InputError

_CONVENTIONS: ContextVar[tuple[Mapping[str, str], dict[str, str]]] = ContextVar("conventions")
_GATHERED: ContextVar[tuple[list[str], set[Any]] | None] = ContextVar("gathered", default=None)


class MissingColumns(InputError):
    names: Sequence[str] = ()


@dataclass(frozen=True)
class Table:
    origin: str
    cells: pd.DataFrame
    """Text, or typed values, under the names asked for and indexed by place in the file. Empty rows are left out."""
    unit: str
    """What a place is called: line or row."""
    separator: str = ","
    """Any other may mean that the writer keeps the comma for decimals."""

    def text(self, column: str) -> pd.Series:
        return as_text(self.cells[column])

    def refuse(self, bad: Any, column: str, cause: str) -> None:
        """Raise for the first place where `bad` holds. The cell is never quoted, as it could be a patient's text."""
        places = bad.index[bad] if isinstance(bad, pd.Series) else self.cells.index[np.asarray(bad)]
        if len(places):
            others = f" {len(places) - 1:,} more {self.unit}s are like it." if len(places) > 2 else ""
            fault = f"{self.origin}, {self.unit} {places[0]}, column '{column}': {cause}.{others}"
            self.object_to(fault, column, places)

    def object_to(self, fault: str, column: str, places: Any = (None,)) -> None:
        """Raise it, unless refusals are being gathered."""
        if (gathered := _GATHERED.get()) is None:
            raise InputError(fault)
        faults, refused = gathered
        if (self.origin, column, places[0]) not in refused:
            faults.append(fault)
        refused.update((self.origin, column, place) for place in places)

    def require_agreement(self, values: pd.Series, owners: pd.Series, column: str, cause: str) -> None:
        """Refuse the first row whose value differs from that of its owner's first row."""
        first = values.index.to_series().groupby(owners).transform("first")
        firsts = values.loc[first].to_numpy()
        differs = (values != firsts) & values.notna() & pd.notna(firsts)
        if differs.any():
            self.refuse(differs, column, f"{cause} at {self.unit} {first[differs].iloc[0]}")

    def one_value_each(self, values: pd.Series, examples: pd.Series, column: str) -> pd.Series:
        """Each example's one value, on all of its rows. It need be written on only one of them."""
        known = values.notna()
        self.require_agreement(values[known], examples[known], column, "the same example has another value")
        return values.groupby(examples).transform("first")

    def only(self, kept: Any) -> "Table":
        return replace(self, cells=self.cells[kept])


@dataclass(frozen=True)
class Wanted:
    """The columns wanted from one file, and how that was saved."""

    origin: str
    required: Sequence[str]
    optional: Sequence[str] = ()
    others: bool | Callable[[str], bool] = False
    """Whether the rest are wanted too, or which of them by name."""
    encoding: str = "utf-8"
    sheet: str | None = None
    quotes: str = "doubled"

    @cached_property
    def _plain_names(self) -> list[str]:
        return [plain_name(name) for name in self.required]

    def matches(self, header: Iterable[str]) -> int:
        present = set(map(plain_name, header))
        return sum(name in present for name in self._plain_names)

    def positions(self, header: Sequence[str], number: int = 0, unit: str = "line") -> dict[str, int]:
        """Where each column is. `number` is the header's place in the file, if it has one."""
        place = f", {unit} {number}" if number else ""
        positions, places = {}, defaultdict(list)
        for position, cell in enumerate(header):
            places[plain_name(cell)].append(position)
        for name in (*self.required, *self.optional):
            alike = places[plain_name(name)]
            if len(alike) > 1:
                alike = [i for i in alike if header[i] == name] or alike
            if len(alike) > 1:
                raise InputError(f"{self.origin}{place}: there are {len(alike)} columns named '{name}'.")
            if alike:
                positions[name] = alike[0]
        if missing := [name for name in self.required if name not in positions]:
            # With none of them there, the one fault is in the header.
            listed = missing if positions else missing[:1]
            causes = (f"there is no column '{name}'.{self._hint(name, header, number)}" for name in listed)
            error = MissingColumns.of([f"{self.origin}{place}: {cause}" for cause in causes])
            error.names = missing
            raise error
        if self.others:
            named = set(positions.values())
            for position, cell in enumerate(header):
                if cell.strip() and position not in named and (self.others is True or self.others(cell)):
                    if len(places[plain_name(cell)]) > 1:
                        raise InputError(f"{self.origin}{place}: there are several columns named '{cell.strip()}'.")
                    positions[cell.strip()] = position
        return positions

    def _hint(self, name: str, header: Sequence[str], number: int) -> str:
        # A later row, or one that holds none of the names, may be a patient's data rather than a header.
        # So may the end of a header that has lost its line break, which a number or a stray quote gives away.
        has_values = any(cell[:1].isdigit() or '"' in cell for cell in header)
        is_header = number <= 1 and self.matches(header) and not has_values
        listed = f" The columns are {', '.join(header[:40])}." if is_header else ""
        longer = [cell for cell in header if plain_name(name) in plain_name(cell).split("_") and len(cell) < 40]
        near = f" Did you mean '{longer[0]}'?" if longer and self.matches(header) > 1 else ""
        return suggestion(name, header) or near or listed or f" No header with {', '.join(self.required)} was found."


def origin_of(path: Path | pd.DataFrame) -> str:
    return "the data frame" if isinstance(path, pd.DataFrame) else str(path)


def as_text(cells: pd.Series) -> pd.Series:
    if cells.dtype == "str":
        return cells
    codes, distinct = (np.arange(len(cells)), cells) if cells.dtype == object else cells.factorize()
    return pd.Series(pd.array([*map(spelt, distinct), ""], "str")[codes], cells.index)  # a null's code is -1


def spelt(value: Any) -> str:
    if isinstance(value, list | tuple | dict | np.ndarray):
        return json.dumps(value, default=lambda part: part.tolist() if isinstance(part, np.ndarray) else str(part))
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    if isinstance(value, timedelta):
        return str(pd.Timedelta(value))
    text = value.isoformat() if isinstance(value, date) else str(value)
    return text.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair


@contextmanager
def conventions(of_training: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """How the tables read meanwhile wrote numbers and dates. A convention on which they disagree is empty."""
    token = _CONVENTIONS.set((of_training, shown := dict[str, str]()))
    try:
        yield shown
    finally:
        _CONVENTIONS.reset(token)


def in_training(name: str) -> str | None:
    return _CONVENTIONS.get(({}, {}))[0].get(name) or None


def record_convention(name: str, convention: str) -> None:
    shown = _CONVENTIONS.get(({}, {}))[1]
    shown[name] = convention if shown.get(name, convention) == convention else ""


@contextmanager
def refusals_gathered() -> Iterator[list[str]]:
    """Bad cells are listed, each once, and the reading goes on. Its result is then of no use."""
    faults: list[str] = []
    token = _GATHERED.set((faults, set()))
    try:
        yield faults
    finally:
        _GATHERED.reset(token)
