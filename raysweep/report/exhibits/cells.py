"""Numbers in words, and the columns of a table as the page, LaTeX and the terminal show them."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from raysweep.audit.methods import method_name
from raysweep.results.names import label_name
from raysweep.results.stored import SweepResults

MISSING = "–"
LEAST_PROSE = 56
"""Characters, beyond which a cell gets a wide column."""

Row = Mapping[Any, Any]
Column = Callable[[Row], str]
"""How a row of a table's frame reads under one heading."""


class Numeric(str):
    """A page keeps it on one line, and a hyphen in it is a minus sign."""


def decimal(value: float, digits: int = 2) -> str:
    return MISSING if pd.isna(value) else Numeric(f"{value:z.{digits}f}")


def bracketed(estimate: float, low: float, high: float, digits: int = 2) -> str:
    if pd.isna(estimate) or pd.isna(low):
        return decimal(estimate, digits)
    return Numeric(f"{decimal(estimate, digits)} ({decimal(low, digits)} to {decimal(high, digits)})")


def span(values: pd.Series, spec: str = ".2f") -> str:
    """From the least to the most."""
    ends = [format(end, f"z{spec}") for end in (values.min(), values.max())] if values.notna().any() else [MISSING]
    return " to ".join(dict.fromkeys(ends))


def text(name: str, missing: str = MISSING) -> Column:
    return lambda row: missing if pd.isna(row[name]) or row[name] == "" else str(row[name])


def number(name: str, digits: int = 2) -> Column:
    return lambda row: decimal(row[name], digits)


def numbers(headings: Mapping[str, str]) -> dict[str, Column]:
    """From each column's heading."""
    return {heading: number(name, 3) for name, heading in headings.items()}


def formatted(name: str, spec: str) -> Column:
    return lambda row: MISSING if pd.isna(row[name]) else Numeric(format(row[name], spec))


def count(name: str) -> Column:
    """Words may stand for a count that is hidden."""
    exact = formatted(name, ",.0f")
    return lambda row: row[name] if isinstance(row[name], str) else exact(row)


def pair(first: Column, joint: str, second: Column) -> Column:
    return lambda row: Numeric(f"{first(row)} {joint} {second(row)}")


def spread(mean: str, sd: str, digits: int = 2) -> Column:
    both = pair(number(mean, digits), "±", number(sd, digits))
    return lambda row: decimal(row[mean], digits) if pd.isna(row[sd]) else both(row)


def interval(name: str, digits: int = 3) -> Column:
    """Of the columns that `with_interval` makes."""
    return lambda row: bracketed(row[name], row[f"{name}_low"], row[f"{name}_high"], digits)


def bounded(name: str, digits: int = 2, low: str = "low", high: str = "high") -> Column:
    """Of a stored table, whose interval has names of its own."""
    return lambda row: bracketed(row[name], row[low], row[high], digits)


def label(row: Row) -> str:
    return label_name(row["label"])


def method(name: str = "method") -> Column:
    return lambda row: method_name(row[name])


def subgroup(row: Row) -> str:
    return f"{row['column']}: {row['value']}"


def task(row: Row) -> str:
    return f"{row['task']} (synthetic)" if row["synthetic"] else row["task"]


def identity(
    results: SweepResults, *, by_seed: bool = False, by_label: bool = False, by_unit: bool = False
) -> dict[str, Column]:
    """The columns that say whose a row is."""
    columns: dict[str, Column] = {"Task": task, "Model": results.name_in}
    if by_seed:
        columns["Seed"] = text("seed")
    if by_label and results.has_several_labels:
        columns["Label"] = label
    if by_unit and results.terms.unit != "word":
        columns["By"] = results.unit_in
    return columns
