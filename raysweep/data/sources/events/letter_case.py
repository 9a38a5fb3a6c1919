"""Spellings that differ only in letter case. H33.. and h33.. are two codes, and Pulse and PULSE are one name.

None is ever folded into another unasked. Those that are plainly different stay apart, and the rest are refused.
"""

import re
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import pandas as pd

from raysweep.data.sources.events.log import EventLog
from raysweep.errors import InputError
from raysweep.store.codebook import Codebook

_WAY = "Spell them alike, or set `letter_case`: `ignored` if they are the same, and `matters` if they are not"


def kept_apart(log: EventLog, book: Codebook) -> list[str]:
    """For the training table: the inputs' spellings that are plainly different, in pairs."""
    pairs = []
    for what, spellings in _spellings(log, book):
        for first, second in combinations(spellings.itertuples(), 2):
            pairs.append(f"'{first.spelling}' and '{second.spelling}'")
            if (_is_word(first.spelling) and _is_word(second.spelling)) or _measure_alike(first, second):
                raise InputError(f"{log.origin}: the {what} {pairs[-1]} differ only in letter case. {_WAY}.")
    return pairs


def require_same_spellings(log: EventLog, book: Codebook) -> None:
    """For a new table, where the training table had one spelling of each."""
    known = {spelling for meaning in book.meanings for spelling in (meaning.variable, meaning.result)}
    for what, spellings in _spellings(log, book):
        for other in spellings["spelling"][~spellings["spelling"].isin(known)]:
            own = next(spelling for spelling in known if spelling.lower() == other.lower())
            raise InputError(
                f"{log.origin}: the {what} '{other}' here and '{own}' in training differ only in letter case. {_WAY}."
            )


def _spellings(log: EventLog, book: Codebook) -> Iterator[tuple[str, pd.DataFrame]]:
    """Of each variable and each result that is an input."""
    inputs = pd.DataFrame(
        [(meaning.variable, meaning.result) for meaning in book.meanings], columns=["variable", "word"], dtype="str"
    )
    log.duck.register("inputs", inputs)
    variables = log.frame(
        """SELECT variable AS spelling, lower(variable) AS folded, min(value) AS low, max(value) AS high,
                  coalesce(mode(unit), '') AS unit
           FROM seen WHERE folded IN (SELECT lower(variable) FROM inputs) GROUP BY 1 ORDER BY 1"""
    )
    yield from (("variables", spellings) for _, spellings in variables.groupby("folded"))
    results = log.frame(
        """SELECT DISTINCT seen.variable, seen.word AS spelling, lower(seen.word) AS folded, NULL::FLOAT AS low
           FROM seen JOIN inputs ON seen.variable = inputs.variable AND lower(seen.word) = lower(inputs.word)
           ORDER BY ALL"""
    )
    yield from ((f"results of {name}", spellings) for (name, _), spellings in results.groupby(["variable", "folded"]))


def _is_word(spelling: str) -> bool:
    is_regular = spelling in (spelling.lower(), spelling.upper(), spelling.title(), spelling.capitalize())
    return is_regular and bool(re.search(r"[^\W\d_]{3}", spelling))


def _measure_alike(first: Any, second: Any) -> bool:
    """Numbers in one unit, whose ranges overlap."""
    if pd.isna(first.low) or pd.isna(second.low) or first.low == first.high == second.low == second.high:
        return False
    return first.unit == second.unit and first.low <= second.high and second.low <= first.high
