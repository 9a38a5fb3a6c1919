"""The report's folder: its pages and their files, which replace an earlier report's and nobody else's."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from raysweep.errors import InputError
from raysweep.limits import LEAST_COUNT
from raysweep.report import cases
from raysweep.report.browser import Browser
from raysweep.report.exhibits.base import Picture, Table
from raysweep.report.exhibits.cells import LEAST_PROSE, MISSING, Numeric
from raysweep.report.first_screen import Panel
from raysweep.report.paper.methods import Methods, paper_files
from raysweep.report.privacy import MOST_WORDS
from raysweep.results.decision import meanings
from raysweep.results.leanings import LEAST_PATIENTS
from raysweep.results.names import BEST
from raysweep.results.stored import SweepResults
from raysweep.store.files import ArrowFiles

REPORT = "report"
_LIST = "report/raysweep-files.txt"
# From the banner of such a report. Every release has had it, and none has left another mark.
_VERBATIM = b"holds patients' notes word for word"
_COMPILED = {f"paper.{kind}" for kind in ("pdf", "dvi", "xdv", "ps", "log", "aux", "synctex.gz")}
# What version 1.0 wrote.
_OWN_PAGE = " · raysweep</title>"
_PAGES = {
    f"{name}.html"
    for name in "index leaderboard verdicts attention later comparisons embeddings patients training methods".split()  # noqa: SIM905
}
_LINK = re.compile(r'<a href="((?:tables|figures)/\w+\.\w+)">(?:CSV|LaTeX|SVG)</a>')
_NOTES = re.compile(r"notes/[\da-f]{20}\.js")
_FIXED = {
    "index.html": ("style.css", "browser.js", "series.js", "methods.txt"),
    "patients.html": ("notes/index.js", "notes/series.js"),
}
_LIMITS = {
    "sample": cases.SAMPLE,
    "per_label": cases.SAMPLE_PER_LABEL,
    "words": MOST_WORDS,
    "patients": LEAST_PATIENTS,
    "count": LEAST_COUNT,
    "prose": LEAST_PROSE,
}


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
        menu = [Page("index", "What can be shown?", []), *self.pages]
        for page in menu:
            template = _templates().select_template([f"{page.name}.html", "page.html"])
            shared = {"site": self, "menu": menu, "limits": _LIMITS, "best": BEST}
            content[f"{page.name}.html"] = template.render(page=page, **shared).encode()
        return content

    @property
    def synthetic(self) -> list[str]:
        return [task.name for task in self.results.manifest.all_tasks if task.synthetic]

    @property
    def meanings(self) -> list[str]:
        return meanings([choice for panel in self.panels for choice in panel.choices])

    def rows(self, table: Table) -> Iterator[dict[str, Any]]:
        """Only the first row with an anchor has it, and only a model's first row links to its notes."""
        anchors, unlinked = set(), set(self.browser.notes)
        for row, cells in zip(table.rows, table.cells, strict=True):
            anchor, model = table.anchor(row) if table.anchor else None, row.get("config_id", "")
            yield {
                "cells": cells,
                "has_gap": MISSING in cells,
                "anchor": None if anchor in anchors else anchor,
                "model": model if model in unlinked else None,
            }
            anchors.add(anchor)
            unlinked.discard(model)


def unused_folder(files: ArrowFiles) -> str:
    """For a report that will be shared. An earlier folder may hold whatever was made or put there since."""
    numbers = (int(name.partition("-")[2]) for name in files.names("") if re.fullmatch(r"aggregate-\d+", name))
    return f"aggregate-{max(numbers, default=0) + 1}"


def write_report(files: ArrowFiles, folder: str, content: Mapping[str, bytes]) -> None:
    if folder != REPORT:
        for name, written in content.items():
            files.write(f"{folder}/{name}", written)
        return
    present = {path.removeprefix("report/") for path in files.sizes("report")}
    earlier = present & _written_earlier(files, present)
    if (
        "index.html" in earlier
        and _VERBATIM in files.read("report/index.html")
        and _VERBATIM not in content["index.html"]
    ):
        earlier |= present & _COMPILED  # they hold the same notes, in a folder that now says it has none
    if taken := sorted(present.intersection(content) - earlier):
        raise InputError(
            f"{files.location}: report/{taken[0]} is not raysweep's, and would be replaced. Move it first."
        )
    # Listed before they are written, so that a report which is stopped leaves no note that a later one cannot remove.
    files.write(_LIST, "\n".join(sorted({*earlier, *content})).encode())
    for name in earlier.difference(content):
        files.remove(f"report/{name}")
    for name, written in content.items():
        files.write(f"report/{name}", written)
    files.write(_LIST, "\n".join(sorted(content)).encode())


def _written_earlier(files: ArrowFiles, present: set[str]) -> set[str]:
    """Version 1.0 kept no list, so raysweep's pages and what they link to count as well."""
    written = set(files.read(_LIST).decode(errors="replace").splitlines()) if files.exists(_LIST) else set()
    written |= set(filter(_NOTES.fullmatch, present))
    for name in _PAGES & present - written:
        if _OWN_PAGE in (page := files.read(f"report/{name}").decode(errors="replace")):
            written |= {name, *_FIXED.get(name, ()), *_LINK.findall(page)}
    return written


@cache
def _templates() -> Environment:
    loader = PackageLoader("raysweep.report")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    templates.tests["numeric"] = lambda cell: isinstance(cell, Numeric)
    return templates
