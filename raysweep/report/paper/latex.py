"""Text, tables and figures as LaTeX."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from math import sqrt

from raysweep.report.exhibits.base import Exhibit, Picture, Table
from raysweep.results.names import BEST

_MATHEMATICS = {"τ": "tau", "λ": "lambda", "ε": "epsilon", "Δ": "Delta", "ŷ": "hat{y}", "≤": "leq", BEST: "star"}
_MATHEMATICS |= {"±": "pm", "×": "times", "·": "cdot", "$": "$"}
_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%#_{}"}
    # A row that starts with one of these would be read as an option of the line break before it.
    | {mark: f"{{{mark}}}" for mark in "[]*"}
    | {chr(code): " " for code in (*range(32), 127)}
    | {mark: f"$\\{name}$" for mark, name in _MATHEMATICS.items()}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        "²": "$^2$",
    }
)
_LONGEST_RUN = 16
# In points. The line is the narrowest of LaTeX's own classes; on a wider one, the columns grow in proportion.
_LINE, _FONT, _GAP, _MOST_NEEDED = 345, 8, 6, 110
# In ems, and a little over those of Computer Modern at this size.
_WIDTHS = (
    dict.fromkeys("frt()", 0.42)
    | dict.fromkeys("MW%@", 1.1)
    | dict.fromkeys("mw", 0.9)
    | dict.fromkeys("0123456789ago", 0.54)
)
_WIDTHS |= dict.fromkeys("cesz", 0.48) | dict.fromkeys("ijl.,:;' ", 0.36)
_NEGATIVE = re.compile(r"(?:^|(?<=[ (]))-(?=\d)")


def escaped(text: str) -> str:
    return " ".join(r"\allowbreak{}".join(run.translate(_ESCAPES) for run in runs(word)) for word in text.split(" "))


def runs(word: str) -> list[str]:
    """The parts of a word between which a line may break. LaTeX cannot hyphenate a name such as acute_renal_failure."""
    parts = word.replace("_", "_ ").split() if len(word) > _LONGEST_RUN // 2 else [word]
    return [part[start : start + _LONGEST_RUN] for part in parts for start in range(0, len(part), _LONGEST_RUN)]


def caption(exhibit: Exhibit, *, has_mark: bool) -> str:
    text = f"{exhibit.heading}. {exhibit.caption}"
    text += f" {BEST} marks the best model on validation data." * (has_mark or BEST in text)
    return rf"\caption[{{{escaped(exhibit.heading)}}}]{{\raggedright {escaped(text)}}}"


def figure_latex(figure: Picture) -> str:
    width = rf"\ifdim\linewidth<{figure.rendered.inches:.1f}in\linewidth\else {figure.rendered.inches:.1f}in\fi"
    lines = [
        r"% Needs \usepackage{graphicx}",
        r"\begin{figure}[htbp]\centering",
        rf"\includegraphics[width={width}, height=.7\textheight, keepaspectratio]{{figures/{figure.name}.pdf}}",
        rf"{caption(figure, has_mark=BEST.encode() in figure.rendered.svg)}\label{{fig:{figure.name}}}",
        r"\end{figure}",
    ]
    return "\n".join([*lines, ""])


def table_latex(table: Table) -> str:
    """The columns that name a row become headings over it, as far as needed. If that is not enough, it is split."""
    columns = [[heading, *cells] for heading, *cells in zip(table.shown, *table.cells, strict=True)]
    least, needed, wanted = zip(*map(_widths, columns), strict=True)
    raised = next((count for count in range(table.naming) if sum(needed[count:]) <= _LINE), table.naming - 1)
    needed = needed if sum(needed[raised:]) <= _LINE else least
    lines = [r"% Needs \usepackage{booktabs, longtable}", r"\begingroup"]
    lines.append(rf"\fontsize{{{_FONT}}}{{{_FONT + 2}}}\selectfont")
    lines.append(rf"\setlength{{\tabcolsep}}{{{_GAP / 2:g}pt}}\setlength{{\LTcapwidth}}{{\linewidth}}")
    for number, places in enumerate(_parts(needed, raised)):
        widths = _shared_out([needed[place] for place in places], [wanted[place] for place in places])
        lines += _part(table, places, widths, raised, is_first=not number)
    return "\n".join([*lines, r"\endgroup", ""])


@cache
def _width(text: str) -> float:
    return _FONT * sum(_WIDTHS.get(mark, 0.6 if mark.islower() else 0.85) for mark in text)


def _widths(column: list[str]) -> tuple[float, float, float]:
    """The least that will do, what it needs to be read with ease, and what it takes for no cell to wrap."""
    longest_run = max((_width(run) for cell in set(column) for word in cell.split() for run in runs(word)), default=0)
    whole = max([longest_run, *map(_width, set(column[1:]))])
    easy = min(whole, 6.6 * sqrt(whole), _MOST_NEEDED)
    return _GAP + max(longest_run, 0.6 * easy), _GAP + max(longest_run, easy), _GAP + min(whole, _LINE)


def _parts(needed: Sequence[float], name: int) -> Iterator[list[int]]:
    """Each begins with the column that names the rows."""
    part = [name]
    for place in range(name + 1, len(needed)):
        if len(part) > 1 and sum(needed[one] for one in (*part, place)) > _LINE:
            yield part
            part = [name]
        part.append(place)
    yield part


def _shared_out(needed: list[float], wanted: list[float]) -> list[float]:
    """As shares of the line."""
    lacking = sum(wanted) - sum(needed)
    given = min((_LINE - sum(needed)) / lacking, 1) if lacking else 0
    widths = [least + max(given, 0) * (most - least) for least, most in zip(needed, wanted, strict=True)]
    return [int(1000 * width / sum(widths)) / 1000 for width in widths]


def _part(table: Table, places: list[int], widths: list[float], raised: int, *, is_first: bool) -> Iterator[str]:
    def line(row: Sequence[str]) -> str:
        cells = (escaped(_NEGATIVE.sub("−", row[place])) for place in places)
        return " & ".join(rf"\raggedright {cell}" for cell in cells) + r" \tabularnewline"

    def across(text: str) -> str:
        return rf"\multicolumn{{{len(places)}}}{{p{{\dimexpr.99\linewidth-{_GAP}pt}}}}{{\raggedright {text}}} \\*"

    head = [r"\toprule", line(list(table.shown)), r"\midrule"]
    continued = across(rf"\tablename~\ref{{tab:{table.name}}}, continued")
    has_mark = any(cell.endswith(BEST) for row in table.cells for cell in row)
    if not is_first:
        yield r"\addtocounter{table}{-1}"
    yield r"\begin{longtable}{" + "".join(rf"p{{\dimexpr{width}\linewidth-{_GAP}pt}}" for width in widths) + "}"
    yield rf"{caption(table, has_mark=has_mark)}\label{{tab:{table.name}}} \\" if is_first else continued
    yield from (*head, r"\endfirsthead", continued, *head, r"\endhead")
    for name, rows in groupby(table.cells, key=lambda row: table.name_of(row, raised)):
        if name:
            yield across(rf"\rule{{0pt}}{{3ex}}\bfseries {escaped(name)}")
        yield from map(line, rows)
    yield from (r"\bottomrule", r"\end{longtable}")
