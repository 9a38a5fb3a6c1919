"""Replacing an earlier report's files, and nobody else's."""

import re
from collections.abc import Mapping

from raysweep.errors import InputError
from raysweep.store.files import ArrowFiles

_LIST = "report/raysweep-files.txt"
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


def write_report(files: ArrowFiles, content: Mapping[str, bytes]) -> None:
    present = {path.removeprefix("report/") for path in files.sizes("report")}
    earlier = present & _written_earlier(files, present)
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
    found = set(files.read(_LIST).decode(errors="replace").splitlines()) if files.exists(_LIST) else set()
    found |= set(filter(_NOTES.fullmatch, present))
    for name in _PAGES & present - found:
        if _OWN_PAGE in (page := files.read(f"report/{name}").decode(errors="replace")):
            found |= {name, *_FIXED.get(name, ()), *_LINK.findall(page)}
    return found
