"""Tables and figures, before they are printed or written."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

SYNTHETIC = "SYNTHETIC DATA"
MISSING = "–"
# Okabe and Ito's colours, which stay distinct in colour blindness.
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#555555"

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a $ in a task's name stays a $
    "svg.hashsalt": "raysweep",
}


@dataclass(frozen=True, kw_only=True)
class Exhibit:
    name: str
    """Its file's name, and its anchor on the page."""
    title: str
    caption: str
    synthetic: bool

    @property
    def heading(self) -> str:
        return f"{self.title} ({SYNTHETIC})" if self.synthetic else self.title


@dataclass(frozen=True, kw_only=True)
class Table(Exhibit):
    frame: pd.DataFrame
    """The figures in full, for the CSV file."""
    shown: Mapping[str, Callable[[Any], object]]
    """For each column's heading, how a row of `frame` reads in it."""

    def cells(self) -> list[list[str]]:
        return [[str(cell(row)) for cell in self.shown.values()] for row in self.frame.itertuples()]

    def csv(self) -> bytes:
        return self.frame.map(_not_a_formula).to_csv(index=False).encode()


@dataclass(frozen=True, kw_only=True)
class Picture(Exhibit):
    draw: Callable[[], Figure]

    def svg(self) -> bytes:
        with matplotlib.rc_context(STYLE):
            figure = self.draw()
            if self.synthetic:
                figure.suptitle(SYNTHETIC, color=ORANGE, fontweight="bold")
            content = io.BytesIO()
            figure.savefig(content, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
        return content.getvalue()


def table(
    name: str, title: str, caption: str, frame: pd.DataFrame, shown: Mapping[str, Callable[[Any], object]]
) -> Table:
    """A table whose `frame` has a `synthetic` column."""
    return Table(name=name, title=title, caption=caption, synthetic=frame["synthetic"].any(), frame=frame, shown=shown)


def task_name(row: Any) -> str:
    return f"{row.task} (synthetic)" if row.synthetic else row.task


def number(value: float, digits: int = 2) -> str:
    return MISSING if pd.isna(value) else f"{value:.{digits}f}"


def spread(mean: float, sd: float, digits: int = 2) -> str:
    return number(mean, digits) if pd.isna(sd) else f"{number(mean, digits)} ± {number(sd, digits)}"


def _not_a_formula(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
