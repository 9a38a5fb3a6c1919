"""The report's folder: its pages, and the files that they link to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from raysweep.report import cases, redaction, small_counts
from raysweep.report.exhibits.base import MISSING, Picture, Table
from raysweep.report.pages.browser import Browser
from raysweep.report.pages.first_screen import Panel
from raysweep.report.paper.document import paper_files
from raysweep.report.paper.methods import Methods
from raysweep.results.names import BEST
from raysweep.results.stored import SweepResults

_LIMITS = {
    "sample": cases.SAMPLE,
    "per_label": cases.SAMPLE_PER_LABEL,
    "words": redaction.MOST_WORDS,
    "patients": redaction.LEAST_PATIENTS,
    "count": small_counts.LEAST,
}
_FIGURE, _LEAST_PROSE = re.compile(r"-?\d[-\d.,%±/() to]*"), 56


@dataclass(frozen=True)
class Page:
    name: str
    title: str
    exhibits: list[Table | Picture]


@dataclass(frozen=True, kw_only=True)
class Site:
    results: SweepResults
    panels: list[Panel]
    warnings: list[str]
    pages: list[Page]
    browser: Browser
    methods: Methods
    show_text: bool
    aggregate: bool
    folder: str
    """Where it is written, within the results folder."""

    def files(self) -> dict[str, bytes]:
        static = {file.name: file.read_bytes() for file in (files("raysweep.report") / "static").iterdir()}
        exhibits = [exhibit for page in self.pages for exhibit in page.exhibits]
        content = static | self.browser.files | paper_files(self.methods, exhibits)
        for exhibit in exhibits:
            if isinstance(exhibit, Picture):
                content[f"figures/{exhibit.name}.svg"] = exhibit.rendered.svg
                content[f"figures/{exhibit.name}.pdf"] = exhibit.rendered.pdf
            else:
                content[f"tables/{exhibit.name}.csv"] = exhibit.csv()
        loader = PackageLoader("raysweep.report")
        templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        menu = [Page("index", "What can be shown?", []), *self.pages]
        for page in menu:
            template = templates.select_template([f"{page.name}.html", "page.html"])
            shared = {"site": self, "menu": menu, "limits": _LIMITS, "best": BEST}
            content[f"{page.name}.html"] = template.render(page=page, **shared).encode()
        return content

    @property
    def synthetic(self) -> list[str]:
        return [task.name for task in self.results.manifest.all_tasks if task.synthetic]

    def rows(self, table: Table) -> Iterator[dict[str, Any]]:
        """Only the first row with an anchor has it, and only a model's first row links to its notes."""
        anchors, unlinked = set(), set(self.browser.models)
        for row, cells in zip(table.frame.itertuples(), table.cells, strict=True):
            anchor, model = table.anchor(row) if table.anchor else None, getattr(row, "config_id", None)
            yield {
                "name": table.name_of(cells, table.naming),
                "cells": "".join(_cell(cell, naming=n < table.naming) for n, cell in enumerate(cells)),
                "has_gap": MISSING in cells,
                "anchor": None if anchor in anchors else anchor,
                "model": model if model in unlinked else None,
            }
            anchors.add(anchor)
            unlinked.discard(str(model))


def _cell(text: str, *, naming: bool) -> str:
    """As markup."""
    kind = "naming" if naming else "prose" if len(text) > _LEAST_PROSE else "figure" * bool(_FIGURE.fullmatch(text))
    opening = f'<td class="{kind}">' if kind else "<td>"
    return f"{opening}{escape(text).replace('_', '_<wbr>')}</td>"
