"""The keys of a task, by its source."""

import codecs
from typing import Annotated, Literal

from pydantic import AfterValidator, model_validator

from raysweep.space.base import Section, Seed, Several, Some


def _known_encoding(name: str) -> str:
    try:
        codecs.lookup(name)
    except LookupError:
        raise ValueError(f"'{name}' is no known encoding; examples are utf-8, cp1252 and utf-16") from None
    return name


class TableFile(Section):
    path: str
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"
    sheet: str | None = None
    date_order: Literal["dmy", "mdy"] | None = None


class NotesTable(TableFile):
    source: Literal["table"] = "table"
    text: str
    labels: Some[str]
    group: str | None = None
    id: str | None = None
    split: str | None = None
    split_seed: Seed = 0
    subgroups: Several[str] = []

    @model_validator(mode="after")
    def _text_is_no_label(self) -> "NotesTable":
        if self.text in self.labels:
            raise ValueError(f"'{self.text}' is both the text and a label")
        return self


Task = NotesTable
