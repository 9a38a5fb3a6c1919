"""The report's folder: its pages, and the files that they link to."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from raysweep.report import cases, redaction, small_counts
from raysweep.report.exhibits.base import MISSING, Picture, Table
from raysweep.report.latex import latex
from raysweep.report.pages.browser import Browser
from raysweep.report.pages.first_screen import Card
from raysweep.results.stored import SweepResults

_LIMITS = {
    "sample": cases.SAMPLE,
    "per_label": cases.SAMPLE_PER_LABEL,
    "words": redaction.MOST_WORDS,
    "patients": redaction.LEAST_PATIENTS,
    "count": small_counts.LEAST,
}


@dataclass(frozen=True)
class Page:
    name: str
    title: str
    exhibits: list[Table | Picture]


@dataclass(frozen=True, kw_only=True)
class Site:
    results: SweepResults
    cards: list[Card]
    warnings: list[str]
    pages: list[Page]
    browser: Browser
    methods: str
    show_text: bool
    aggregate: bool

    def files(self) -> dict[str, bytes]:
        static = {file.name: file.read_bytes() for file in (files("raysweep.report") / "static").iterdir()}
        content = static | self.browser.files | {"methods.txt": f"{self.methods}\n".encode()}
        for exhibit in (exhibit for page in self.pages for exhibit in page.exhibits):
            if isinstance(exhibit, Picture):
                content[f"figures/{exhibit.name}.svg"] = exhibit.rendered[0]
            else:
                content |= {f"tables/{exhibit.name}.csv": exhibit.csv(), f"tables/{exhibit.name}.tex": latex(exhibit)}
        loader = PackageLoader("raysweep.report")
        templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        menu = [Page("index", "Summary", []), *self.pages, Page("methods", "Methods", [])]
        for page in menu:
            template = templates.select_template([f"{page.name}.html", "page.html"])
            content[f"{page.name}.html"] = template.render(site=self, page=page, menu=menu, limits=_LIMITS).encode()
        return content

    @property
    def synthetic(self) -> list[str]:
        return [task.name for task in self.results.manifest.all_tasks if task.synthetic]

    def rows(self, table: Table) -> Iterator[dict[str, Any]]:
        """Each row's cells, its anchor, and its model's id if the browser holds that model's notes."""
        seen = set()
        for row, cells in zip(table.frame.itertuples(), table.cells(), strict=True):
            anchor, model = table.anchor(row) if table.anchor else None, getattr(row, "config_id", None)
            linked = model if model in self.browser.models else None
            yield {
                "cells": cells,
                "has_gap": MISSING in cells,
                "anchor": None if anchor in seen else anchor,
                "model": linked,
            }
            seen.add(anchor)
