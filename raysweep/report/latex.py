"""A table as LaTeX."""

from raysweep.report.exhibits.base import Table

_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    # A row that starts with one of these would be read as an option of the line break before it.
    | {mark: f"{{{mark}}}" for mark in "[]*"}
    | {chr(code): " " for code in (*range(32), 127)}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "τ": r"$\tau$",
        "λ": r"$\lambda$",
        "ε": r"$\epsilon$",
        "Δ": r"$\Delta$",
        "ŷ": r"$\hat{y}$",
        "≤": r"$\leq$",
        "−": "$-$",
    }
)


def latex(table: Table) -> bytes:
    def line(cells: list[str]) -> str:
        return " & ".join(cell.translate(_ESCAPES) for cell in cells) + r" \\"

    caption = f"{table.heading}. {table.caption}".translate(_ESCAPES)
    lines = [
        r"% Needs \usepackage{booktabs, longtable}",
        rf"\begin{{longtable}}{{{'l' * len(table.shown)}}}",
        rf"\caption{{{caption}}}\label{{tab:{table.name}}} \\",
        r"\toprule",
        line(list(table.shown)),
        r"\midrule",
        *map(line, table.cells()),
        r"\bottomrule",
        r"\end{longtable}",
    ]
    return "\n".join([*lines, ""]).encode()
