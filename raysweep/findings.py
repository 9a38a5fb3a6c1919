"""What raysweep tells its reader: a warning, a reason or a piece of advice."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np

from raysweep.errors import counted, listed
from raysweep.limits import LEAST_COUNT

HIDDEN = f"under {LEAST_COUNT}"


class Audience(IntEnum):
    OWNER = 0
    """Whoever has the table, at a terminal."""
    REPORT = 1
    AGGREGATE = 2


class Place(str):
    """It leads to a patient's row, so no report has it."""


class Private(str):
    """Text from elsewhere, such as an error's, which may hold a small count."""


class Finding(str):
    """A code and values. As a string it reads in full, and `told` words it for another audience.

    Every number among the values is taken to come from patients. An aggregate report rounds or hides a whole number,
    and hides a fraction; so give a setting as text. `{cut:note}` in a template reads "1 note" or "3 notes".
    """

    code: str
    template: str
    values: dict[str, Any]

    def __new__(cls, code: str, template: str, /, **given: Any) -> Self:
        values = {name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()}
        finding = super().__new__(cls, _worded(template, values, Audience.OWNER))
        finding.code, finding.template, finding.values = code, template, values
        return finding

    def __getnewargs_ex__(self) -> tuple[tuple[str, str], dict[str, Any]]:
        return (self.code, self.template), self.values

    @classmethod
    def joined(cls, findings: Iterable["Finding | None"], separator: str = " ") -> Self:
        parts = {f"part{number}": finding for number, finding in enumerate(findings) if finding}
        return cls("", separator.join(f"{{{name}}}" for name in parts), **parts)

    @classmethod
    def listed(cls, findings: Iterable["Finding"]) -> Self:
        parts = {f"part{number}": finding for number, finding in enumerate(findings)}
        return cls("", listed([f"{{{name}}}" for name in parts]), **parts)

    @property
    def codes(self) -> list[str]:
        """Its own, and those of the findings within it."""
        inner = [code for value in self.values.values() if isinstance(value, Finding) for code in value.codes]
        return list(dict.fromkeys(filter(None, [self.code, *inner])))

    def about(self, subject: str) -> "Finding":
        return Finding("", "{subject}: {finding}", subject=subject, finding=self)

    def told(self, audience: Audience) -> str:
        return _worded(self.template, self.values, audience)

    def as_json(self) -> dict[str, Any]:
        values = {name: _as_json(value) for name, value in self.values.items()}
        return {"code": self.code, "template": self.template, "values": values}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        values = {name: _from_json(value) for name, value in stored["values"].items()}
        return cls(stored["code"], stored["template"], **values)


def rounded(counts: Any) -> Any:
    """Or a hidden count would follow from the others by subtraction, within a table or across two."""
    return np.where(counts == 0, 0, np.maximum(np.round(np.asarray(counts, float), -1), 20))


@dataclass(frozen=True)
class _Count:
    number: int
    audience: Audience

    def __format__(self, noun: str) -> str:
        if self.audience < Audience.AGGREGATE or not self.number:
            return counted(self.number, noun) if noun else f"{self.number:,}"
        roughly = HIDDEN if self.number < LEAST_COUNT else f"about {rounded(self.number):,.0f}"
        return f"{roughly} {noun}s" if noun else roughly


class _Withheld:
    def __format__(self, _: str) -> str:
        return "[hidden]"


def _worded(template: str, values: dict[str, Any], audience: Audience) -> str:
    return template.format(**{name: _redacted(value, audience) for name, value in values.items()})


def _redacted(value: Any, audience: Audience) -> Any:
    if isinstance(value, Finding):
        return value.told(audience)
    if isinstance(value, Place):
        return value if audience == Audience.OWNER else ""
    if isinstance(value, int):
        return _Count(value, audience)
    if isinstance(value, float | Private) and audience == Audience.AGGREGATE:
        return _Withheld()
    return value


def _as_json(value: Any) -> Any:
    if isinstance(value, Finding):
        return value.as_json()
    if isinstance(value, Place):
        return {"place": str(value)}
    return {"private": str(value)} if isinstance(value, Private) else value


def _from_json(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    if "place" in stored:
        return Place(stored["place"])
    return Private(stored["private"]) if "private" in stored else Finding.from_json(stored)
