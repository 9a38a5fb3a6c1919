"""Applying a codebook to events: the grid of hours by variables, and a count of all that did not enter it."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

import numpy as np
import pyarrow as pa

from raysweep import limits
from raysweep._util.wording import first_few
from raysweep.data.sources.events.log import EventLog
from raysweep.errors import InputError, counted
from raysweep.findings import Finding
from raysweep.space.tasks import EventKeys
from raysweep.store.entries import Codebook, Meaning, names_of

_MEANINGS = pa.schema(
    {"key": pa.string(), "static": pa.bool_(), "place": pa.int64(), "kind": pa.string()}
    | {"result": pa.string(), "unit": pa.string(), "factor": pa.float64()}
)
_MOST_NAMED, _MOST_COMPARED, _LONGEST_UNIT = 5, 200, 16
_LEFT_OUT = {
    "words": "text among a variable's numbers, and taken as unmeasured",
    "results": "no result that is an input, and left out",
    "untimed": "with no time, where the variable's others have one, and left out",
    "bounds": "bounds, such as <0.01, and taken as their number",
}


def read_by(log: EventLog, book: Codebook) -> None:
    """Make the view `readings`: the events that fill an input, each with that input's `place` and its `reading`."""

    def told_apart(name: str) -> str:
        return name.lower() if book.letter_case == "ignored" else name

    rows = [
        {"key": told_apart(meaning.variable), "static": static, "place": place, "kind": meaning.kind}
        | {"result": told_apart(meaning.result), "unit": unit, "factor": factor}
        for static, place, meaning in _inputs(book)
        for unit, factor in {"": 1.0, **meaning.units}.items()
    ]
    log.connection.register("meanings", pa.Table.from_pylist(rows, _MEANINGS))
    log.connection.execute(
        """CREATE OR REPLACE VIEW readings AS
           SELECT seen.*, place, kind, value * factor AS reading FROM seen JOIN meanings
           ON seen.key = meanings.key AND seen.static = meanings.static AND coalesce(seen.unit, '') = meanings.unit
           WHERE isfinite(value) AND (kind = 'truth' OR (kind = 'number' AND (word IS NULL OR is_bound)))
           UNION ALL
           SELECT seen.*, place, kind, 1 FROM seen JOIN meanings
           ON seen.key = meanings.key AND seen.static = meanings.static AND coalesce(seen.result, '') = meanings.result
           WHERE kind = 'category' OR (kind = 'occurrence' AND value IS NULL)"""
    )


def _inputs(book: Codebook) -> Iterator[tuple[bool, int, Meaning]]:
    """Whether each is a descriptor, its place among those or among the variables, and its meaning."""
    for static, meanings in ((False, book.variables), (True, book.descriptors)):
        places = {name: place for place, name in enumerate(names_of(meanings))}
        yield from ((static, places[meaning.name], meaning) for meaning in meanings)


def filled(log: EventLog, book: Codebook, examples: int, task: EventKeys) -> tuple[np.ndarray, np.ndarray]:
    """The (examples, hours, variables) values, and the (examples, descriptors)."""
    shape = examples, task.max_hours, len(names_of(book.variables))
    if (cells := np.prod(shape)) > limits.GRID_CELLS:
        raise InputError(f"{log.origin}: the grid would have {cells:,} cells, and may have {limits.GRID_CELLS:,}.")
    read_by(log, book)
    log.warnings += _other_units(log, book, task)
    has_units = task.codebook and any(meaning.units for meaning in book.meanings)
    if has_units and not log.value("SELECT count(unit) FROM events"):
        assumed = "It gives no units, so they are taken to be the model's. If a column has them, set `unit`."
        log.warnings.append(Finding("no_units", assumed))
    if task.codebook:
        log.warnings += _unknown_variables(log, book)
    log.warnings += _other_faults(log)
    latest = "max((coalesce(seconds, '-inf'::DOUBLE), reading))[2]"
    hourly = _array(log, shape, "SELECT example, hour, place, avg(reading) FROM readings WHERE NOT static GROUP BY ALL")
    static = f"SELECT example, place, {latest} FROM readings WHERE static GROUP BY ALL"
    return hourly, _array(log, (examples, len(names_of(book.descriptors))), static)


def _array(log: EventLog, shape: tuple[int, ...], query: str) -> np.ndarray:
    array = np.full(shape, np.nan, np.float32)
    for batch in log.connection.sql(query).to_arrow_reader(100_000):
        *places, values = (column.to_numpy() for column in batch.columns)
        array[*places] = values
    return array


def _other_units(log: EventLog, book: Codebook, task: EventKeys) -> Iterator[Finding]:
    """Such a value is unmeasured, whoever else is in the table. A test set that is mostly so is refused."""
    counts = log.frame(
        """SELECT key, static, place, unit, count(*) AS n, sum(n) OVER (PARTITION BY key, static) AS total
           FROM seen JOIN (SELECT DISTINCT key, static, place FROM meanings WHERE kind IN ('number', 'truth'))
           USING (key, static) WHERE isfinite(value) GROUP BY key, static, place, unit ORDER BY n DESC, key, unit"""
    )
    measured = {(static, place): meaning for static, place, meaning in _inputs(book) if meaning.is_measured}
    for (static, place), rows in counts.dropna(subset="unit").groupby(["static", "place"], sort=False):
        meaning = measured[static, place]
        if (others := rows[~rows["unit"].isin(meaning.units)]).empty:
            continue
        unit, count = others["unit"].iloc[0], others["n"].sum()
        unit = unit if len(unit) <= _LONGEST_UNIT else "UNIT"  # a longer one may be a note in the wrong column
        way = f"`unit_factors: {{{meaning.variable}: {{{unit}: FACTOR}}}}`"
        if not meaning.units:
            raise InputError(
                f"{log.origin}: {meaning.variable} is in {unit} here, and the model's own unit was not stored. If the "
                "training table has units, run its sweep again, which may train it again. Otherwise give "
                f"{way}, with 1 for the same unit; or `unit: none` if every unit is the same as in training."
            )
        differ = f"in another unit, such as {unit}, where the model's is {meaning.unit or 'what the factors give'}"
        if task.codebook and task.labels and count > rows["total"].iloc[0] / 2:
            raise InputError(f"{log.origin}: most values of {meaning.variable} are {differ}. Convert them by {way}.")
        lost = "Of {variable}, {count:value}: {differ}, and taken as unmeasured. {way} converts them."
        yield Finding("other_unit", lost, variable=meaning.variable, count=int(count), differ=differ, way=way)


def _unknown_variables(log: EventLog, book: Codebook) -> Iterator[Finding]:
    unknown = log.frame(
        """SELECT key, count(*) AS events FROM seen ANTI JOIN meanings USING (key) GROUP BY 1 ORDER BY 2 DESC, 1"""
    )
    if unknown.empty:
        return
    known = {meaning.variable.lower(): meaning.variable for meaning in book.meanings}
    if not log.count("seen SEMI JOIN meanings USING (key)"):
        raise InputError(f"{log.origin}: it has none of the model's variables, such as {_some([*known.values()])}.")
    # Only a name that is nearly one of the model's is sure to be no patient's text.
    alike = [
        f"'{name}' is like {known[nearest[0]]}"
        for name in unknown["key"].head(_MOST_COMPARED)
        if (nearest := get_close_matches(name.lower(), known, n=1, cutoff=0.85))
    ]
    yield Finding(
        "unknown_variables",
        "Left out {rows:row} of {variables} that the model does not know{alike}.",
        rows=unknown["events"].sum(),
        variables=counted(len(unknown), "variable"),
        alike=f": {_some(alike)}" if alike else "",
    )


def _other_faults(log: EventLog) -> Iterator[Finding]:
    faults = log.frame(
        """WITH inputs AS (
               SELECT key, bool_or(kind IN ('number', 'truth')) AS is_measured, bool_and(NOT static) AS timed
               FROM meanings GROUP BY 1),
           taken AS (
               SELECT key, count(word) AS words, count(*) FILTER (is_bound AND kind = 'number') AS bounds
               FROM readings GROUP BY 1),
           given AS (
               SELECT key, is_measured, min(variable) AS name, count(*) FILTER (static AND timed) AS untimed,
                      count(*) FILTER (word IS NOT NULL OR isinf(value)) AS words,
                      count(*) FILTER (word IS NOT NULL OR value IS NOT NULL) AS events
               FROM seen JOIN inputs USING (key) GROUP BY ALL)
           SELECT name, untimed, bounds, CASE WHEN is_measured THEN given.words - coalesce(taken.words, 0) END AS words,
                  CASE WHEN NOT is_measured THEN given.events - coalesce(taken.words, 0) END AS results
           FROM given LEFT JOIN taken USING (key) ORDER BY 1"""
    ).set_index("name")
    for column, rule in _LEFT_OUT.items():
        if len(counts := faults[column][faults[column].fillna(0) > 0]):
            about = {"variables": _some(counts.index.tolist()), "count": int(counts.sum()), "rule": rule}
            yield Finding("unusable_values", "Of {variables}, {count:value}: {rule}.", **about)
    if count := log.count("dated"):
        left_out = "Left out {count:value} from the day of a prediction: each may be only a date."
        yield Finding("same_day_values", left_out, count=count)
    repeats = """SELECT sum(n - 1) FROM (SELECT count(*) AS n FROM seen WHERE value IS NOT NULL AND NOT static
                                         GROUP BY example, key, seconds)"""
    if count := log.value(repeats):
        repeated = "Times are repeated for {count:value}. An hour takes the mean of all its values."
        yield Finding("repeated_times", repeated, count=count)


def _some(names: Sequence[str]) -> str:
    return first_few(names, _MOST_NAMED, " and others")
