"""Replacing an earlier report's files, and nobody else's."""

import re
from collections.abc import Mapping

from raysweep.errors import InputError
from raysweep.store.files import ArrowFiles

REPORT = "report"
_LIST = "report/raysweep-files.txt"
_VERBATIM = b"holds patients' notes word for word"
_COMPILED = {f"paper.{kind}" for kind in ("pdf", "dvi", "xdv", "ps", "log", "aux", "synctex.gz")}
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
    found = set(files.read(_LIST).decode(errors="replace").splitlines()) if files.exists(_LIST) else set()
    found |= set(filter(_NOTES.fullmatch, present))
    for name in _PAGES & present - found:
        if _OWN_PAGE in (page := files.read(f"report/{name}").decode(errors="replace")):
            found |= {name, *_FIXED.get(name, ()), *_LINK.findall(page)}
    return found
