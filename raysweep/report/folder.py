"""Where a report is written. It replaces an earlier report's files, and nobody else's."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from raysweep.errors import InputError
from raysweep.store.files import ArrowFiles
from raysweep.store.parts import is_store

_LIST = "raysweep-files.txt"
# From the banner of such a report. Every release has had it, and none has left another mark.
_VERBATIM = b"holds patients' notes word for word"
_COMPILED = {f"paper.{kind}" for kind in ("pdf", "dvi", "xdv", "ps", "log", "aux", "synctex.gz")}
# Version 1.0 kept no list, and its notes must not outlive it.
_OWN_PAGE, _NOTES = " · raysweep</title>", re.compile(r"notes/([\da-f]{20}|index|series)\.js")
_LINK = re.compile(r'(?:href|src)="((?:tables|figures)/\w+\.\w+|\w+\.(?:css|js|txt))"')


@dataclass(frozen=True)
class Folder:
    files: ArrowFiles
    is_shared: bool = False

    @classmethod
    def chosen(cls, out: str, to: str | None, *, is_shared: bool) -> Self:
        """One that will be shared is new, as an earlier one may hold whatever was made or put there since."""
        if to is not None:
            if is_store(files := ArrowFiles(to)):
                raise InputError(
                    f"--to {files.location}: that is a results folder. Name a folder for the report alone."
                )
            if is_shared and files.names(""):
                raise InputError(f"--to {files.location}: a report to share needs a new or empty folder.")
            return cls(files, is_shared)
        results = ArrowFiles(out)
        numbers = (int(name.partition("-")[2]) for name in results.names("") if re.fullmatch(r"aggregate-\d+", name))
        name = f"aggregate-{max(numbers, default=0) + 1}" if is_shared else "report"
        return cls(results.within(name), is_shared)

    def write(self, content: Mapping[str, bytes]) -> None:
        files, present = self.files, set(self.files.sizes(""))
        earlier = present & self._written_earlier(present)
        was_verbatim = "index.html" in earlier and _VERBATIM in files.read("index.html")
        if was_verbatim and _VERBATIM not in content["index.html"]:
            earlier |= present & _COMPILED  # they hold the same notes, in a folder that now says it has none
        if taken := sorted(present.intersection(content) - earlier):
            raise InputError(f"{files.location}/{taken[0]} is not raysweep's, and would be replaced. Move it first.")
        if not present:
            files.make_private()
        # Listed before they are written, so that a stopped report leaves no note that a later one cannot remove.
        files.write(_LIST, "\n".join(sorted({*earlier, *content})).encode())
        for name in earlier.difference(content):
            files.remove(name)
        for name, written in content.items():
            files.write(name, written)
        files.write(_LIST, "\n".join(sorted(content)).encode())

    def _written_earlier(self, present: set[str]) -> set[str]:
        if _LIST in present:
            return {*self.files.read(_LIST).decode(errors="replace").splitlines(), *filter(_NOTES.fullmatch, present)}
        written = set(filter(_NOTES.fullmatch, present))
        for name in (name for name in present if re.fullmatch(r"\w+\.html", name)):
            if _OWN_PAGE in (page := self.files.read(name).decode(errors="replace")):
                written |= {name, "browser.js", "series.js", "methods.txt", *_LINK.findall(page)}
        return written
