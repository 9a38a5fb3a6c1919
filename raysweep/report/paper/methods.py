"""The methods of a paper, with the works that they cite."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from raysweep._util.references import Reference
from raysweep.audit.methods import METHODS
from raysweep.findings import Audience, Finding
from raysweep.models.hourly import SERIES_ENCODERS
from raysweep.report.paper import references
from raysweep.report.paper.latex import escaped
from raysweep.report.paper.statements.of_audits import of_audits
from raysweep.report.paper.statements.of_data import of_data
from raysweep.report.paper.statements.of_models import of_embeddings, of_models
from raysweep.results.stored import SweepResults

_OF_OTHERS = [one.reference for one in METHODS.values()] + [one.reference for one in SERIES_ENCODERS.values()]
_WORKS = {str(work): work for work in (*vars(references).values(), *_OF_OTHERS) if isinstance(work, Reference)}
_MARK = re.compile(f" ({'|'.join(map(re.escape, _WORKS))})")
_VENUE_FIELDS = {"inproceedings": "booktitle", "article": "journal", "misc": "howpublished"}


@dataclass(frozen=True)
class Methods:
    statements: list[list[tuple[str, str]]]
    """By paragraph: each sentence's topic, and its text with marks for references."""

    def paragraphs(self) -> list[str]:
        return [_in_words(" ".join(text for _, text in paragraph)) for paragraph in self.statements]

    def about(self, topics: Collection[str]) -> str:
        return _in_words(
            " ".join(text for paragraph in self.statements for topic, text in paragraph if topic in topics)
        )

    def latex(self) -> str:
        pieces = _MARK.split("\n\n".join(" ".join(text for _, text in paragraph) for paragraph in self.statements))
        return "".join(
            rf"~\cite{{{_WORKS[piece].key}}}" if place % 2 else "\n\n".join(map(escaped, piece.split("\n\n")))
            for place, piece in enumerate(pieces)
        )

    def cited(self) -> list[Reference]:
        marks = {mark for paragraph in self.statements for _, text in paragraph for mark in _MARK.findall(text)}
        return sorted((_WORKS[mark] for mark in marks), key=lambda work: (work.authors.strip("{"), work.key))

    def bibliography(self) -> list[str]:
        return [f"{_short(work)}. {work.title}. {work.venue}." for work in self.cited()]

    def bibtex(self) -> str:
        return "\n".join(map(_entry, self.cited()))


def methods_of(results: SweepResults, audience: Audience) -> Methods:
    """A sentence that counts patients is a `Finding`."""
    paragraphs = (
        [(topic, text.told(audience) if isinstance(text, Finding) else text) for topic, text in source(results)]
        for source in (of_data, of_models, of_audits, of_embeddings)
    )
    return Methods(list(filter(None, paragraphs)))


def _in_words(text: str) -> str:
    return _MARK.sub(lambda mark: f" ({_short(_WORKS[mark[1]])})", text)


def _short(work: Reference) -> str:
    names = [author.split(",")[0].strip("{}") for author in work.authors.split(" and ")]
    return (" and ".join(names) if len(names) < 3 else f"{names[0]} et al.") + f", {work.year}" * bool(work.year)


def _entry(work: Reference) -> str:
    fields = {
        "author": work.authors,
        "title": f"{{{work.title}}}",
        _VENUE_FIELDS[work.kind]: work.venue,
        "year": work.year,
    }
    lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
    return f"@{work.kind}{{{work.key},\n{lines}}}\n"
