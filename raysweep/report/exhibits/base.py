"""What a table and a figure are, and the phrases, colours and layouts that they share."""

import gc
import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from raysweep._util.wording import not_a_formula
from raysweep.report.exhibits.cells import MISSING, Column, Numeric, Row
from raysweep.results.models import Model

SYNTHETIC = "SYNTHETIC DATA"
INTERVALS = "Brackets hold 95% intervals, which cover the choice of test patients and, given several seeds, training."
JAIN, EMBEDDING_PAPER = "in Jain et al.", "in the embedding paper"
# Okabe and Ito's colours, which stay distinct in colour blindness.
BLUE, ORANGE, GREEN, GREY, PURPLE, AMBER = "#0072B2", "#D55E00", "#009E73", "#555555", "#CC79A7", "#E69F00"

_DARK_ORANGE = "#A84300"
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


@dataclass(frozen=True)
class Exhibit:
    name: str
    """Its file's name, and its anchor on the page."""
    title: str
    caption: str
    synthetic: bool
    after: str = field(default="", kw_only=True)
    """The published table or figure that it follows. That number is kept out of the title, as LaTeX gives its own."""

    @property
    def heading(self) -> str:
        return f"{self.title} ({SYNTHETIC})" if self.synthetic else self.title


@dataclass(frozen=True, kw_only=True)
class Table(Exhibit):
    frame: pd.DataFrame
    """The figures in full, for the CSV file."""
    shown: Mapping[str, Column]
    """By heading."""
    counts: Sequence[str] = ()
    """The columns of `frame` that count patients or their documents."""
    anchor: Callable[[Row], str] | None = None

    @cached_property
    def rows(self) -> Sequence[Row]:
        return self.frame.to_dict("records")

    @cached_property
    def cells(self) -> list[list[str]]:
        return [[column(row) for column in self.shown.values()] for row in self.rows]

    @cached_property
    def naming(self) -> int:
        """How many of the first columns it takes to tell the rows apart."""
        counts = range(1, len(self.shown) - 1)
        distinct = (count for count in counts if len({tuple(row[:count]) for row in self.cells}) == len(self.cells))
        worded = takewhile(lambda cell: not isinstance(cell, Numeric), self.cells[0][:-1] if self.cells else ())
        return next(distinct, max(len([*worded]), 1))

    def name_of(self, row: Sequence[str], columns: int) -> str:
        """A row's first cells as one, in which a bare number or class has its heading."""
        return " · ".join(
            f"{heading.lower()} {cell}" if heading in ("Predicted", "Seed", "Seeds", "λ") else cell
            for heading, cell in zip(self.shown, row[:columns], strict=False)
            if cell not in ("", MISSING)
        )

    def csv(self) -> bytes:
        frame = self.frame.drop(columns=["reason_codes", "advice_codes"], errors="ignore")
        return frame.map(not_a_formula).to_csv(index=False).encode()


def table(name: str, title: str, caption: str, frame: pd.DataFrame, shown: Mapping[str, Column], **more: Any) -> Table:
    """A table whose `frame` has a `synthetic` column."""
    return Table(name, title, caption, frame["synthetic"].any(), frame=frame, shown=shown, **more)


@dataclass(frozen=True)
class Rendered:
    svg: bytes
    pdf: bytes
    inches: float
    """Its width."""


@dataclass(frozen=True, kw_only=True)
class Picture(Exhibit):
    draw: Callable[[], Figure]
    description: str = ""
    """For one who cannot see it, where no table beside it says the same."""

    @cached_property
    def rendered(self) -> Rendered:
        svg, pdf = io.BytesIO(), io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings(), _collected_once():
            warnings.filterwarnings("ignore", "Glyph")  # the warning would quote a character from a note
            figure = self.draw()
            if self.synthetic:
                figure.suptitle(SYNTHETIC, color=_DARK_ORANGE, fontsize=9, fontweight="bold")
            # Laid out once for both files.
            ConstrainedLayoutEngine().execute(figure)
            figure.set_layout_engine(None)
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Creator": None})
        return Rendered(svg.getvalue(), pdf.getvalue(), figure.get_figwidth())


Exhibits = Iterator[Table | Picture]


@contextmanager
def _collected_once() -> Iterator[None]:
    """A figure makes so many objects that Python would search the whole sweep's for cycles several times over."""
    thresholds = gc.get_threshold()
    gc.set_threshold(0)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def panels(count: int, across: int, size: tuple[float, float], least_width: float = 5.6) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels in rows, and room below for a legend."""
    across = min(count, across)
    down = math.ceil(count / across)
    figure = Figure(figsize=(max(0.8 + size[0] * across, least_width), 0.8 + size[1] * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, place + 1) for place in range(count)]


def panel_title(task: str, model: str) -> str:
    return f"{textwrap.fill(task, 32)}\n{model}"


def legend_below(figure: Figure, columns: int = 3) -> None:
    entries = {
        label: line for axes in figure.axes for line, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


def per_label_note(models: Iterable[Model]) -> str:
    """To end a caption."""
    applies = any(model.first.per_label and len(model.task.labels) > 1 for model in models)
    return " With attention per label, an example counts once for each label." if applies else ""
