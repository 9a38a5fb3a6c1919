"""Text, tables and figures as LaTeX."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from textwrap import wrap

from raysweep.report.exhibits.base import Exhibit, Picture, Table
from raysweep.report.exhibits.cells import LEAST_PROSE, Numeric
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
# A line may break here, and the word after it may be hyphenated.
_BREAK = r"\hspace{0pt}"
_LONGEST_WHOLE, _RUN = 17, 12
# A column has so many shares of the line. The narrowest of LaTeX's own classes has room for `_LINE` of them.
_WORD, _PHRASE, _PROSE, _ROOMY, _LINE = 4, 5, 9, 28, 35
_LONGEST_WORD = 9


def escaped(text: str) -> str:
    return " ".join(_BREAK.join(run.translate(_ESCAPES) for run in _runs(word)) for word in text.split(" "))


def _runs(word: str) -> list[str]:
    """The parts of a word between which a line may break. LaTeX cannot hyphenate a name such as acute_renal_failure."""
    parts = word.replace("_", "_ ").split()
    return [run for part in parts for run in (wrap(part, _RUN) if len(part) > _LONGEST_WHOLE else [part])]


def _caption(exhibit: Exhibit, *, has_mark: bool) -> str:
    text = f"{exhibit.heading}. {exhibit.caption}"
    if has_mark or BEST in text:
        text += f" {BEST} marks the best on validation patients of the models that learn their attention, if any do."
    return rf"\caption[{{{escaped(exhibit.heading)}}}]{{\raggedright {escaped(text)}}}"


def figure_latex(figure: Picture) -> str:
    width = rf"\ifdim\linewidth<{figure.rendered.inches:.1f}in\linewidth\else {figure.rendered.inches:.1f}in\fi"
    lines = [
        r"% Needs \usepackage{graphicx}",
        r"\begin{figure}[htbp]\centering",
        rf"\includegraphics[width={width}, height=.7\textheight, keepaspectratio]{{figures/{figure.name}.pdf}}",
        rf"{_caption(figure, has_mark=BEST.encode() in figure.rendered.svg)}\label{{fig:{figure.name}}}",
        r"\end{figure}",
    ]
    return "\n".join([*lines, ""])


def table_latex(table: Table) -> str:
    """The columns that name a row become headings over it, as far as needed. If that is not enough, it is split."""
    shares = [_shares([row[place] for row in table.cells]) for place in range(len(table.shown))]
    raised = next((count for count in range(table.naming) if sum(shares[count:]) <= _ROOMY), table.naming - 1)
    parts = [[raised]]
    for place in range(raised + 1, len(shares)):
        if sum(shares[column] for column in parts[-1]) + shares[place] > _LINE:
            parts.append([raised])
        parts[-1].append(place)
    lines = [r"% Needs \usepackage{booktabs, longtable}", r"\begingroup", r"\fontsize{8}{10}\selectfont"]
    lines.append(r"\setlength{\tabcolsep}{3pt}\setlength{\LTcapwidth}{\linewidth}")
    for places in parts:
        lines += _part(table, {place: shares[place] for place in places}, raised, is_first=places is parts[0])
    return "\n".join([*lines, r"\endgroup", ""])


def _shares(column: list[str]) -> int:
    longest = max(map(len, column), default=0)
    if longest > LEAST_PROSE:
        return _PROSE
    return _PHRASE if longest > _LONGEST_WORD else _WORD


def _part(table: Table, shares: dict[int, int], raised: int, *, is_first: bool) -> Iterator[str]:
    """`shares` are by the place of each column that it has."""

    def line(row: Sequence[str]) -> str:
        cells = (row[place].replace("-", "−") if isinstance(row[place], Numeric) else row[place] for place in shares)
        return " & ".join(rf"\raggedright{_BREAK}{escaped(cell)}" for cell in cells) + r" \tabularnewline"

    def across(text: str) -> str:
        return rf"\multicolumn{{{len(shares)}}}{{p{{\dimexpr.99\linewidth-2\tabcolsep}}}}{{\raggedright {text}}} \\*"

    head = [r"\toprule", line(list(table.shown)), r"\midrule"]
    continued = across(rf"\tablename~\ref{{tab:{table.name}}}, continued")
    has_mark = any(cell.endswith(BEST) for row in table.cells for cell in row)
    columns = (rf"p{{\dimexpr\linewidth*{share}/{sum(shares.values())}-2\tabcolsep}}" for share in shares.values())
    if not is_first:
        yield r"\addtocounter{table}{-1}"
    yield rf"\begin{{longtable}}{{{''.join(columns)}}}"
    yield rf"{_caption(table, has_mark=has_mark)}\label{{tab:{table.name}}} \\" if is_first else continued
    yield from (*head, r"\endfirsthead", continued, *head, r"\endhead")
    for name, rows in groupby(table.cells, key=lambda row: table.name_of(row, raised)):
        if name:
            yield across(rf"\rule{{0pt}}{{3ex}}\bfseries {escaped(name)}")
        yield from map(line, rows)
    yield from (r"\bottomrule", r"\end{longtable}")
