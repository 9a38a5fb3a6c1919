"""Tables and figures, and a figure as SVG and as PDF."""

import gc
import io
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from unittest.mock import patch

import matplotlib
import pandas as pd
from fontTools import subset
from fontTools.subset import Options
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from raysweep.results.names import BEST, label_name, model_name
from raysweep.store.entries import TaskEntry

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # or each drawing measures the axes again, to place it
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a $ in a task's name stays a $
    "svg.hashsalt": "raysweep",
    "pdf.fonttype": 42,  # publishers refuse Type 3
}
_DARK_ORANGE = "#A84300"
SYNTHETIC = "SYNTHETIC DATA"
MISSING = "–"
INTERVALS = "Brackets hold 95% intervals, which cover the choice of test patients and, given several seeds, training."
# Okabe and Ito's colours, which stay distinct in colour blindness.
BLUE, ORANGE, GREEN, GREY, PURPLE, AMBER = "#0072B2", "#D55E00", "#009E73", "#555555", "#CC79A7", "#E69F00"

JAIN, EMBEDDING_PAPER = "in Jain et al.", "in the embedding paper"

Cell = Callable[[Any], object]


@dataclass(frozen=True)
class Rendered:
    svg: bytes
    pdf: bytes
    inches: float
    """Its width."""


def render(draw: Callable[[], Figure], banner: str = "") -> Rendered:
    svg, pdf = io.BytesIO(), io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(), _collected_once():
        warnings.filterwarnings("ignore", "Glyph")  # the warning would quote a character from a note
        figure = draw()
        if banner:
            figure.suptitle(banner, color=_DARK_ORANGE, fontsize=9, fontweight="bold")
        # Laid out once for both files.
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        with patch.object(subset, "Options", _without_shaping):
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Creator": None})
    return Rendered(svg.getvalue(), pdf.getvalue(), figure.get_figwidth())


def _without_shaping(**options: Any) -> Options:
    """A PDF places each glyph itself. Matplotlib has no setting to drop these tables, which take most of its time."""
    chosen = Options(**options)
    chosen.drop_tables += ["GSUB", "GPOS", "GDEF", "MATH", "kern"]
    return chosen


@contextmanager
def _collected_once() -> Iterator[None]:
    """A figure makes so many objects that Python would search the whole sweep's for cycles several times over."""
    thresholds = gc.get_threshold()
    gc.set_threshold(0)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@dataclass(frozen=True, kw_only=True)
class Exhibit:
    name: str
    """Its file's name, and its anchor on the page."""
    title: str
    caption: str
    synthetic: bool
    after: str = ""
    """The published table or figure that it follows. That number is kept out of the title, as LaTeX gives its own."""

    @property
    def heading(self) -> str:
        return f"{self.title} ({SYNTHETIC})" if self.synthetic else self.title


@dataclass(frozen=True, kw_only=True)
class Table(Exhibit):
    frame: pd.DataFrame
    """The figures in full, for the CSV file."""
    shown: Mapping[str, Cell]
    """For each column's heading, how a row of `frame` reads in it."""
    counts: Sequence[str] = ()
    """The columns that count patients or their documents."""
    anchor: Callable[[Any], str] | None = None
    best: Collection[str] = ()
    """The configurations to mark in the column "Model"."""

    @cached_property
    def cells(self) -> list[list[str]]:
        def text(heading: str, row: Any) -> str:
            is_best = heading == "Model" and getattr(row, "config_id", None) in self.best
            return f"{self.shown[heading](row)}{f' {BEST}' * is_best}"

        return [[text(heading, row) for heading in self.shown] for row in self.frame.itertuples()]

    @cached_property
    def naming(self) -> int:
        """How many of the first columns it takes to tell the rows apart."""
        counts = range(1, len(self.shown) - 1)
        distinct = (count for count in counts if len({tuple(row[:count]) for row in self.cells}) == len(self.cells))
        return next(distinct, max(len(self.shown) - 1, 1))

    def name_of(self, row: Sequence[str], columns: int) -> str:
        """A row's first cells as one, in which a bare number or class has its heading."""
        return " · ".join(
            f"{heading.lower()} {cell}" if heading in ("Predicted", "Seed", "Seeds", "λ") else cell
            for heading, cell in zip(self.shown, row[:columns], strict=False)
            if cell not in ("", MISSING)
        )

    def csv(self) -> bytes:
        return (
            self.frame.drop(columns=["reason_codes", "advice_codes"], errors="ignore")
            .map(_not_a_formula)
            .to_csv(index=False)
            .encode()
        )


@dataclass(frozen=True, kw_only=True)
class Picture(Exhibit):
    draw: Callable[[], Figure]
    description: str = ""
    """For one who cannot see it, where no table beside it says the same."""

    @cached_property
    def rendered(self) -> Rendered:
        return render(self.draw, SYNTHETIC if self.synthetic else "")


def table(name: str, title: str, caption: str, frame: pd.DataFrame, shown: Mapping[str, Cell], **more: Any) -> Table:
    """A table whose `frame` has a `synthetic` column."""
    synthetic = frame["synthetic"].any()
    return Table(name=name, title=title, caption=caption, synthetic=synthetic, frame=frame, shown=shown, **more)


def of_one_fold(exhibits: Iterable[Table | Picture], tasks: Iterable[TaskEntry]) -> Iterator[Table | Picture]:
    """For tests in which one fold stands for all."""
    remark = " Under cross-validation this is the first fold's model and test set, so compare it with no pooled score."
    remark *= any(task.folds for task in tasks)
    return (replace(exhibit, caption=exhibit.caption + remark) for exhibit in exhibits)


def panels(count: int, across: int, size: tuple[float, float], least_width: float = 5.6) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels in rows, and room below for a legend."""
    across = min(count, across)
    down = -(-count // across)
    figure = Figure(figsize=(max(0.8 + size[0] * across, least_width), 0.8 + size[1] * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, place + 1) for place in range(count)]


def legend_below(figure: Figure, columns: int = 3) -> None:
    entries = {
        label: line for axes in figure.axes for line, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


def task_name(row: Any) -> str:
    return f"{row.task} (synthetic)" if row.synthetic else row.task


def number(value: float, digits: int = 2) -> str:
    return MISSING if pd.isna(value) else f"{round(value, digits) + 0.0:.{digits}f}"


def count(value: float | str) -> str:
    """A count, or the words that stand for a hidden one."""
    return value if isinstance(value, str) else MISSING if pd.isna(value) else f"{value:,.0f}"


def spread(mean: float, sd: float, digits: int = 2) -> str:
    return number(mean, digits) if pd.isna(sd) else f"{number(mean, digits)} ± {number(sd, digits)}"


def bracketed(estimate: float, low: float, high: float, digits: int = 3) -> str:
    if pd.isna(estimate) or pd.isna(low):
        return number(estimate, digits)
    return f"{number(estimate, digits)} ({number(low, digits)} to {number(high, digits)})"


def interval_of(column: str, digits: int = 3) -> Cell:
    return lambda row: bracketed(
        getattr(row, column), getattr(row, f"{column}_low"), getattr(row, f"{column}_high"), digits
    )


def _not_a_formula(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


LABEL_COLUMN: dict[str, Cell] = {"Label": lambda row: label_name(row.label)}
MODEL_COLUMNS = {"Task": task_name, "Model": lambda row: model_name(row.encoder, row.attention)}
