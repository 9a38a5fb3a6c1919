"""Learning a codebook from the training patients' events, or fitting a stored one to a new table's keys.

No name is folded into another of a different letter case unasked. Those that are plainly different stay apart, and the
rest are refused.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import pandas as pd

from raysweep._util.wording import suggestion
from raysweep.data.sources.events.grid import read_by
from raysweep.data.sources.events.log import EventLog, unit_spelt_alike
from raysweep.errors import InputError, counted
from raysweep.findings import Finding
from raysweep.limits import LEAST_COUNT
from raysweep.space.tasks import EventKeys
from raysweep.store.entries import Codebook, Meaning

_WAY = "Spell them alike, or set `letter_case`: `ignored` if they are the same, and `matters` if they are not"
_MOST_GRADES, _BAND = 20, r"[0-9.,]+ ?([-–]|to) ?[0-9.,]+[^/]*|[0-9]+ ?[+]"
"""Results that start with a digit are grades, as 3a is. Any more are measurements, as 120/80 is, or else bands."""
_LEAST_OF_WORDS = 0.2
"""Where this much of a variable is words and the rest is numbers, both are inputs."""
_MOST_NAMED = 5


def codebook_for(log: EventLog, task: EventKeys) -> Codebook:
    book = _stored(task.codebook, task, log) if task.codebook else _learnt(log, task)
    measured = {meaning.variable.lower() for meaning in book.meanings if meaning.is_measured}
    if strays := [name for name in task.unit_factors if name.lower() not in measured]:
        raise InputError(
            f"{log.origin}: `unit_factors` names '{strays[0]}', which is no input that holds numbers."
            + suggestion(strays[0], measured)
        )
    return book


def _stored(book: Codebook, task: EventKeys, log: EventLog) -> Codebook:
    def with_factors(meanings: list[Meaning]) -> list[Meaning]:
        return [
            meaning.model_copy(update={"units": meaning.units | _factors(task, meaning.variable)})
            if meaning.is_measured
            else meaning
            for meaning in meanings
        ]

    if task.letter_case is None:
        _require_same_spellings(log, book)
    return Codebook(
        variables=with_factors(book.variables), descriptors=with_factors(book.descriptors), letter_case=task.letter_case
    )


def _learnt(log: EventLog, task: EventKeys) -> Codebook:
    candidates = _candidates(log, task)
    read_by(log, candidates)
    counts = log.frame("SELECT static, place, count(DISTINCT patient) AS n FROM readings WHERE training GROUP BY ALL")
    least = min(LEAST_COUNT, log.value("SELECT count(DISTINCT patient) FROM windows WHERE training") / 10)

    def choice(meanings: list[Meaning], static: bool) -> _Choice:
        patients = counts[counts["static"] == static].set_index("place")["n"]
        return _Choice(log, task, {meanings[place].name: (meanings[place], n) for place, n in patients.items()})

    timed, untimed = choice(candidates.variables, False), choice(candidates.descriptors, True)
    variables = timed.named(task.variables or ()) or timed.commonest("variable", least)
    if not variables:
        raise InputError(f"{log.origin}: no variable is measured in enough training patients.")
    unread = {meaning.variable for meaning in candidates.variables} - timed.variables
    if unread and not task.variables:
        left_out = "Left out {variables} whose values, like 120/80, are no one number."
        log.warnings.append(Finding("compound_values", left_out, variables=counted(len(unread), "variable")))
    descriptors = untimed.named(task.descriptors)
    if task.source == "events":
        # Nothing says when such an event was known, and it may be the outcome itself.
        if not (task.descriptors or task.models):
            descriptors = untimed.named([name for name in log.timeless if name in untimed.options])
        log.warnings += untimed.left_out(descriptors)
    elif not (descriptors or task.models):
        descriptors = untimed.commonest("descriptor", least)
    book = Codebook(variables=variables, descriptors=descriptors, letter_case=task.letter_case)
    if task.letter_case is None and (pairs := _kept_apart(log, book)):
        apart = "Letter case tells apart {pairs}. `letter_case: ignored` joins them."
        log.warnings.append(Finding("letter_case", apart, pairs="; ".join(pairs[:_MOST_NAMED])))
        book.letter_case = "matters"
    return book


def _candidates(log: EventLog, task: EventKeys) -> Codebook:
    """Every input that the training patients' events could give."""
    kinds = log.frame(
        f"""SELECT key, bool_or(NOT static) AS is_timed, count(*) FILTER (word IS NULL AND value IS NULL) AS empties,
                   count(value) FILTER (word IS NULL) AS numbers, count(value) AS figures,
                   count(word) FILTER (value IS NULL) AS words, coalesce(bool_and(value IN (0, 1)), false) AS is_binary,
                   count(*) FILTER (is_bound) AS bounds, count(word) - bounds AS not_bounds,
                   count(DISTINCT word) FILTER (is_bound OR (word ~ '[0-9].*' AND word !~ '{_BAND}'))
                   > {_MOST_GRADES} AS is_varied
            FROM seen WHERE training GROUP BY 1 ORDER BY 1"""
    ).set_index("key")
    # The commonest spelling and unit, and the results that many patients have.
    spellings = log.frame("SELECT key, variable FROM seen WHERE training GROUP BY ALL ORDER BY count(*) DESC, 2")
    units = log.frame(
        """SELECT key, unit FROM seen WHERE unit IS NOT NULL GROUP BY ALL
           ORDER BY count(value) FILTER (training) DESC, count(value) DESC, unit"""
    )
    results = log.frame(
        f"""SELECT key, result, bool_or(value IS NOT NULL) AS is_figure, coalesce(bool_or(is_bound), false) AS is_bound
            FROM seen WHERE training AND result IS NOT NULL
            GROUP BY ALL HAVING count(DISTINCT patient) >= {LEAST_COUNT} ORDER BY ALL"""
    )
    spelt, units_of = spellings.groupby("key")["variable"].first(), units.groupby("key")["unit"].agg(list)
    results_of = dict(list(results.groupby("key")))
    book = Codebook(variables=[], letter_case=task.letter_case)
    for key, kind in kinds.iterrows():
        meanings = _meanings(spelt[key], kind, _units(task, spelt[key], units_of.get(key, [])), results_of.get(key))
        (book.variables if kind["is_timed"] else book.descriptors).extend(meanings)
    return book


def _meanings(
    variable: str, kind: pd.Series, units: dict[str, float], results: pd.DataFrame | None
) -> Iterator[Meaning]:
    is_truth = kind["is_binary"] and not kind["bounds"] and (kind["numbers"] or not kind["words"])
    is_measured = is_truth or kind["numbers"] or kind["is_varied"]
    if is_measured:
        yield Meaning(name=variable, variable=variable, kind="truth" if is_truth else "number", units=units)
    elif kind["empties"]:
        yield Meaning(name=variable, variable=variable, kind="occurrence")
    if results is None:
        return
    if is_measured:
        words = kind["words"] if is_truth else kind["not_bounds"]
        is_measurement = results["is_figure" if is_truth else "is_bound"]
        is_grade = results["result"].str.match(r"\d")
        is_measurement |= is_grade & kind["is_varied"]
        results = results[~is_measurement & (is_grade | (words >= _LEAST_OF_WORDS * (kind["words"] + kind["figures"])))]
    folded = results["result"].str.lower()
    names = folded.mask(folded.duplicated(keep=False), results["result"])
    for result, name in zip(results["result"], names, strict=True):
        yield Meaning(name=f"{variable}={name}", variable=variable, kind="category", result=result)


def _factors(task: EventKeys, variable: str) -> dict[str, float]:
    given = task.unit_factors.get(variable) or next(
        (factors for name, factors in task.unit_factors.items() if name.lower() == variable.lower()), {}
    )
    return {unit_spelt_alike(unit): factor for unit, factor in given.items()}


def _units(task: EventKeys, variable: str, by_count: Sequence[str]) -> dict[str, float]:
    """The model's own is the commonest that is not converted, unless one has a factor of 1."""
    factors = _factors(task, variable)
    others = [] if 1 in factors.values() else [unit for unit in by_count if unit not in factors]
    return dict.fromkeys(others[:1], 1.0) | factors


class _Choice:
    """Among the variables, or the descriptors. `options` has each one's meaning and training patients, by name."""

    def __init__(self, log: EventLog, task: EventKeys, options: Mapping[str, tuple[Meaning, int]]) -> None:
        self._log, self._task = log, task
        self.options = dict(sorted(options.items(), key=lambda option: (option[0].lower(), option[0])))
        self.variables = {meaning.variable for meaning, _ in options.values()}
        # A name that few patients have is not printed.
        self._common = [name for name, (_, patients) in self.options.items() if patients >= LEAST_COUNT]

    def commonest(self, noun: str, least: float) -> list[Meaning]:
        most = self._task.max_variables
        by_count = sorted(self.options, key=lambda name: -self.options[name][1])
        chosen = {name for name in by_count[:most] if self.options[name][1] >= least}
        if left_out := len(self.options) - len(chosen):
            rare = "Left out {inputs}: rare in training, or past the {most} commonest (max_variables)."
            self._log.warnings.append(Finding("rare_variables", rare, inputs=counted(left_out, noun), most=str(most)))
        return [meaning for name, (meaning, _) in self.options.items() if name in chosen]

    def named(self, names: Sequence[str]) -> list[Meaning]:
        """One with words stands for its categories too, but for a user's model, which takes each name as one input."""
        task, chosen = self._task, []
        for name in names:
            inputs = [meaning.model_copy(update={"name": name}) for meaning in self._matching(name, "name")]
            categories = [meaning for meaning in self._matching(name, "variable") if meaning.kind == "category"]
            if categories and not task.models:
                inputs = [meaning for meaning in inputs if meaning.is_measured] + categories
            if not inputs:
                hint = suggestion(name, self._common)
                if task.labels and not task.models:
                    raise InputError(
                        f"{self._log.origin}: no training patient has '{name}' by the time of prediction.{hint}"
                    )
                absent = "No patient has '{name}' in time, so it counts as unmeasured.{hint}"
                self._log.warnings.append(Finding("absent_variable", absent, name=name, hint=hint))
                inputs = [Meaning(name=name, variable=name, kind="number", units=_factors(task, name))]
            chosen += inputs
        return chosen

    def left_out(self, chosen: Sequence[Meaning]) -> list[Finding]:
        others = self.variables - {meaning.variable for meaning in chosen}
        if not others:
            return []
        names = sorted(others.intersection(self.options[name][0].variable for name in self._common))[:_MOST_NAMED]
        left_out = (
            "Left out {variables} with no time{names}. Name as `descriptors` those that are known by the time of "
            "prediction."
        )
        listed = f": {', '.join(names)}" if names else ""
        return [Finding("untimed_variables", left_out, variables=counted(len(others), "variable"), names=listed)]

    def _matching(self, name: str, field: str) -> list[Meaning]:
        """A space may spell a name in another letter case, if that leaves one reading."""
        alike = [meaning for meaning, _ in self.options.values() if getattr(meaning, field).lower() == name.lower()]
        alike = [meaning for meaning in alike if getattr(meaning, field) == name] or alike
        if len(spellings := sorted({getattr(meaning, field) for meaning in alike})) > 1:
            raise InputError(
                f"{self._log.origin}: '{name}' could be {' or '.join(map(repr, spellings))}. Name one as it is spelt, "
                "or set `letter_case: ignored` if they are the same."
            )
        return alike


def _kept_apart(log: EventLog, book: Codebook) -> list[str]:
    """For the training table: the inputs' spellings that are plainly different, in pairs."""
    pairs = []
    for what, spellings in _spellings(log, book):
        for first, second in combinations(spellings.itertuples(), 2):
            pairs.append(f"'{first.spelling}' and '{second.spelling}'")
            if (_is_word(first.spelling) and _is_word(second.spelling)) or _measure_alike(first, second):
                raise InputError(f"{log.origin}: the {what} {pairs[-1]} differ only in letter case. {_WAY}.")
    return pairs


def _require_same_spellings(log: EventLog, book: Codebook) -> None:
    """For a new table, where the training table had one spelling of each."""
    known = {spelling for meaning in book.meanings for spelling in (meaning.variable, meaning.result)}
    for what, spellings in _spellings(log, book):
        for other in spellings["spelling"][~spellings["spelling"].isin(known)]:
            trained = next(spelling for spelling in known if spelling.lower() == other.lower())
            raise InputError(
                f"{log.origin}: the {what} '{other}' here and '{trained}' in training differ only in letter case. "
                f"{_WAY}."
            )


def _spellings(log: EventLog, book: Codebook) -> Iterator[tuple[str, pd.DataFrame]]:
    """Of each variable and each result that is an input."""
    inputs = pd.DataFrame(
        [(meaning.variable, meaning.result) for meaning in book.meanings], columns=["variable", "word"], dtype="str"
    )
    log.connection.register("inputs", inputs)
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
