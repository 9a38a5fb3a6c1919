"""Lists of ICD codes."""

import re
from collections.abc import Collection
from fnmatch import translate
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import AfterValidator, BeforeValidator, RootModel

from raysweep.data.sources.mimic.database import Mimic
from raysweep.errors import InputError
from raysweep.space.base import Named, Section
from raysweep.space.load import read_yaml, validated


def _split(given: Any) -> Any:
    return given.replace(",", " ").split() if isinstance(given, str) else given or []


def _pattern(written: str) -> str:
    pattern = written.upper().replace(".", "")
    if not re.fullmatch(r"-?[0-9A-Z?]+=?", pattern):
        raise ValueError(f"'{written}' is not a code; list the members of a range one by one")
    return pattern


_Patterns = Annotated[tuple[Annotated[str, AfterValidator(_pattern)], ...], BeforeValidator(_split)]


class CodeList(Section):
    """A pattern is a prefix, unless it ends in `=`. `?` is any character, and a leading `-` rules codes out."""

    icd9: _Patterns = ()
    icd10: _Patterns = ()

    def matches(self, version: int, code: str) -> bool:
        wanted, ruled_out = _compiled({9: self.icd9, 10: self.icd10}.get(version, ()))
        return bool(wanted.match(code)) and not ruled_out.match(code)


@cache
def _compiled(patterns: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    def any_of(chosen: list[str]) -> re.Pattern[str]:
        globs = [pattern[:-1] if pattern.endswith("=") else f"{pattern}*" for pattern in chosen]
        return re.compile("|".join(map(translate, globs)) or "(?!)")

    return any_of([p for p in patterns if p[0] != "-"]), any_of([p[1:] for p in patterns if p[0] == "-"])


def read_codes(path: Path, required: Collection[str] = ()) -> dict[str, CodeList]:
    lists = validated(RootModel[Named[CodeList]], read_yaml(path), str(path)).root
    for name in required:
        if name not in lists:
            raise InputError(f"{path}: there is no list '{name}'. This task needs {', '.join(required)}.")
    return lists


def coded(mimic: Mimic, table: str, codes: CodeList, where: str = "true") -> str:
    """A subquery for the admissions that have one of `codes` in `table`."""
    mimic.load(table)
    present = mimic.connection.execute(f"SELECT DISTINCT icd_version, code FROM {table} WHERE code <> ''").fetchall()
    matching = pd.DataFrame([pair for pair in present if codes.matches(*pair)], columns=["icd_version", "code"])
    name = f"codes_{abs(hash((table, codes)))}"
    mimic.connection.register(name, matching.astype({"icd_version": int, "code": "str"}))
    return f"(SELECT hadm_id FROM {table} JOIN {name} USING (icd_version, code) WHERE {where})"
