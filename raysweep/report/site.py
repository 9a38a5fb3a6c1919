"""The report's pages, and all of its files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from raysweep.limits import LEAST_COUNT
from raysweep.report.exhibits.base import Picture, Table
from raysweep.report.exhibits.cells import LEAST_PROSE, Numeric
from raysweep.report.first_screen import Panel
from raysweep.report.folder import Folder
from raysweep.report.paper.methods import Methods, paper_files
from raysweep.report.privacy import MOST_WORDS
from raysweep.report.viewer import Viewer
from raysweep.results.cases import SAMPLE
from raysweep.results.decision import meanings
from raysweep.results.leanings import LEAST_PATIENTS
from raysweep.results.names import BEST_MEANS
from raysweep.results.stored import SweepResults

_TITLES = {
    "index": ("Decision", "What can be shown?"),
    "patients": ("Patients", "One patient at a time"),
    "evidence": ("Evidence", "The evidence for the decision"),
    "papers": ("Papers", "The papers' analyses"),
    "study": ("Study", "The study"),
}
_LIMITS = {
    "sample": SAMPLE,
    "words": MOST_WORDS,
    "patients": LEAST_PATIENTS,
    "count": LEAST_COUNT,
    "prose": LEAST_PROSE,
}


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    answer: str
    note: str
    exhibits: list[Table | Picture]


@dataclass(frozen=True, kw_only=True)
class Site:
    results: SweepResults
    panels: list[Panel]
    warnings: list[str]
    sections: Mapping[str, list[Section]]
    """By page."""
    viewer: Viewer
    methods: Methods
    checklist: Table
    aggregate: bool
    folder: Folder

    @cached_property
    def exhibits(self) -> list[Table | Picture]:
        return [*(one for own in self.sections.values() for section in own for one in section.exhibits), self.checklist]

    def files(self) -> dict[str, bytes]:
        static = {file.name: file.read_bytes() for file in (files("raysweep.report") / "static").iterdir()}
        content = static | self.viewer.files | paper_files(self.methods, self.exhibits)
        for exhibit in self.exhibits:
            if isinstance(exhibit, Picture):
                content[f"figures/{exhibit.name}.svg"] = exhibit.rendered.svg
                content[f"figures/{exhibit.name}.pdf"] = exhibit.rendered.pdf
            else:
                content[f"tables/{exhibit.name}.csv"] = exhibit.csv()
        has_content = {"index": True, "patients": self.viewer.menu}
        menu = {page: titles for page, titles in _TITLES.items() if has_content.get(page) or self.sections.get(page)}
        for page in menu:
            template = _templates().select_template([f"{page}.html", "page.html"])
            shared = {"site": self, "menu": menu, "limits": _LIMITS, "best_means": BEST_MEANS}
            content[f"{page}.html"] = template.render(page=page, **shared).encode()
        return content

    @cached_property
    def links(self) -> dict[str, tuple[str, str]]:
        """The address and the title of each section."""
        pages = self.sections.items()
        return {one.name: (f"{page}.html#{one.name}", one.title) for page, own in pages for one in own}

    @property
    def synthetic(self) -> list[str]:
        return [task.name for task in self.results.manifest.all_tasks if task.synthetic]

    @property
    def meanings(self) -> list[str]:
        return meanings([choice for panel in self.panels for choice in panel.choices])

    def rows(self, table: Table) -> Iterator[dict[str, Any]]:
        """Only the first row with an anchor has it, and only a model's first row links to its patients."""
        anchors, unlinked = set(), set(self.viewer.openings)
        for row, cells in zip(table.rows, table.cells, strict=True):
            anchor, model = table.anchor(row) if table.anchor else None, row.get("config_id", "")
            yield {
                "cells": cells,
                "anchor": None if anchor in anchors else anchor,
                "model": model in unlinked and model,
            }
            anchors.add(anchor)
            unlinked.discard(model)


@cache
def _templates() -> Environment:
    loader = PackageLoader("raysweep.report")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    templates.tests["numeric"] = lambda cell: isinstance(cell, Numeric)
    return templates
