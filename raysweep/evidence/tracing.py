"""Which units of its source a statement drew on, and whether its citations are those.

That is not whether the statement is true: one that contradicts a unit draws on it just as much.
`docs/language-models.md` has the rule.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from raysweep._util.columns import Row
from raysweep.arrays.corpus import SPLITS, Corpus
from raysweep.arrays.exchanges import unit_starts
from raysweep.audit.calibration import InNats, Lines
from raysweep.audit.documents import Extras
from raysweep.audit.explain import Target, explain
from raysweep.audit.run import audit_documents
from raysweep.data.text.statements import Statement, statements_in
from raysweep.models.memory import Memory
from raysweep.models.writing import Writer
from raysweep.models.writing.visit import Visit

REVISION = 1
FROM_THE_SOURCE, NO_SOURCE, USED, NOT_USED = "from the source", "no source found", "used", "not used"
CITED = "cited"
TESTED_IN_A_VISIT = 3
# In nats. A drop alone misses short statements, and lets in those that only sound like the rest of the source.
_LEAST_OF_THE_WHOLE, _LEAST_OF_ONE = 5, 7
_OF_THE_BEST, _OF_ANOTHER = (0, 6), (2, 8)  # a unit's least drop, and that with its gain
_LEAST_GAIN, _LEAST_JOINT_DROP, _LEAST_JOINT_SUM, _MOST_REPEATS = 4, 4, 12, 4
RULE_IN_WORDS = (
    "Each statement was scored by its log probability as the start of the reply. It had a source only if the whole "
    f"source raised that by {_LEAST_OF_THE_WHOLE} nats over an empty one, or a unit alone by {_LEAST_OF_ONE}. It drew "
    f"on the unit for which that gain and the fall on deleting it were largest, if they came to {_OF_THE_BEST[1]}; on "
    f"any other with a fall of {_OF_ANOTHER[0]} for which they came to {_OF_ANOTHER[1]}; and on units that repeat one "
    "another, if they did so together. A citation was used if it named such units."
)
_AS_IT_IS = Lines(*np.array([1, 0, 1, 0, 0, 0]))
_SETTINGS = {"slow_leave_one_out": True, "integration_steps": 0, "masks": 32}


@dataclass(frozen=True)
class Pair:
    source: str
    output: str
    citations: Sequence[Mapping[str, Any]] = ()
    """Each has the fields of a `Citation`."""

    @cached_property
    def starts(self) -> list[int]:
        return unit_starts(self.source)

    @cached_property
    def units(self) -> list[str]:
        return [self.source[start:end] for start, end in pairwise([*self.starts, len(self.source)])]

    @cached_property
    def statements(self) -> list[Statement]:
        return statements_in(self.output)

    def citations_of(self, statement: int) -> list[Mapping[str, Any]]:
        return [citation for citation in self.citations if citation["statement"] == statement]

    def cited_units(self, statement: int) -> list[int]:
        return sorted({unit for citation in self.citations_of(statement) for unit in citation["units"]})


def sources(visit: Visit, cited: Sequence[Sequence[int]]) -> list[dict[int, float]]:
    """For each statement, the units that it drew on, each with its drop or that of its repeats together."""
    tried = [sorted({*units, *more}) for units, more in zip(visit.candidates, cited, strict=True)]
    scores = visit.scores(
        (variant, number)
        for number, units in enumerate(tried)
        for variant in (visit.whole, (), *map(visit.without, units), *((unit,) for unit in units))
    )
    gains = [{unit: scores[(unit,), n] - scores[(), n] for unit in units} for n, units in enumerate(tried)]
    repeats = [*map(_may_repeat, gains)]
    scores |= visit.scores(
        (visit.without(*units[:size]), n) for n, units in enumerate(repeats) for size in range(2, len(units) + 1)
    )

    def of_one(number: int) -> dict[int, float]:
        def drop(*units: int) -> float:
            return scores[visit.whole, number] - scores[visit.without(*units), number]

        gain, alike = gains[number], repeats[number]
        # Or an invention would be traced to a unit that only shares its ordinary words.
        if drop(*visit.whole) < _LEAST_OF_THE_WHOLE and max(gain.values()) < _LEAST_OF_ONE:
            return {}
        best = max(gain, key=lambda unit: drop(unit) + gain[unit])
        found = {
            unit: drop(unit)
            for unit in gain
            for least_drop, least_sum in [_OF_THE_BEST if unit == best else _OF_ANOTHER]
            if drop(unit) >= max(least_drop, least_sum - gain[unit])
        }
        for size in range(2, len(alike) + 1):
            least = max(_LEAST_JOINT_DROP, _LEAST_JOINT_SUM - gain[alike[0]], drop(*alike[: size - 1]) + _OF_ANOTHER[0])
            if (joint := drop(*alike[:size])) >= least:
                found |= dict.fromkeys(alike[:size], joint)
        return dict(sorted(found.items()))

    return [*map(of_one, range(len(tried)))]


def _may_repeat(gains: Mapping[int, float]) -> list[int]:
    """Where a fact is said twice, neither unit has a drop alone. The best is first."""
    least = max(_LEAST_GAIN, max(gains.values()) / 2)
    return [unit for unit in sorted(gains, key=lambda unit: -gains[unit]) if gains[unit] >= least][:_MOST_REPEATS]


@dataclass(frozen=True)
class Tracer:
    writer: Writer
    memory: Memory

    def rows(self, pair: Pair) -> Iterator[Row]:
        """One for each statement."""
        if not (texts := [statement.text for statement in pair.statements]):
            return
        self.writer.require_room(pair.source, texts)
        visit, judge = Visit(self.writer, self.memory, pair.units, texts), self.writer.judge
        for number, drops in enumerate(sources(visit, [*map(pair.cited_units, range(len(texts)))])):
            (start, end, text), citations = pair.statements[number], pair.citations_of(number)
            yield {
                "start": start,
                "end": end,
                "status": FROM_THE_SOURCE if drops else NO_SOURCE,
                "source_starts": [pair.starts[unit] for unit in drops],
                "source_ends": [pair.starts[unit] + len(pair.units[unit].rstrip()) for unit in drops],
                "citations": [USED if _is_used(citation["units"], drops) else NOT_USED for citation in citations],
                "support": judge.support([pair.units[unit] for unit in drops], text) if judge and drops else None,
                "drop": max(drops.values(), default=None),
                "citation_starts": [citation["start"] for citation in citations],
                "citation_ends": [citation["end"] for citation in citations],
            }

    def scores(self, pair: Pair, method: str, seed: int = 0) -> np.ndarray:
        """(statements, units), by a method of the leaderboard."""
        visit = Visit(self.writer, self.memory, pair.units, [statement.text for statement in pair.statements])
        targets = [Target(label, _AS_IT_IS, [method], always_for=True) for label in range(visit.labels)]
        explained = explain(
            visit, _corpus_of(visit), np.zeros(1, int), targets, _SETTINGS | {"seed": seed}, len(pair.units)
        )
        return np.array([one.scores[method] for one in explained])

    def drops(self, pair: Pair, other: str | None, stopped: Sequence[str], rng: np.random.Generator) -> list[Row]:
        """Each method's mean over a few statements, cited ones if any are. `other` is another patient's source."""
        cited = sorted({citation["statement"] for citation in pair.citations})
        chosen = rng.permutation(cited or len(pair.statements))[:TESTED_IN_A_VISIT].tolist()
        size, others = len(pair.units), Pair(other, "").units if other else []
        visit = Visit(
            self.writer,
            self.memory,
            pair.units,
            [pair.statements[number].text for number in chosen],
            cited=[pair.cited_units(number) for number in chosen if cited],
            others=others,
        )
        extras = Extras(
            calibration=InNats.of(visit.labels),
            stopped=dict.fromkeys(range(visit.labels), stopped),
            donors={0: size + np.arange(len(others))} if others else {},
        )
        asked = {"drops": _SETTINGS | {"seed": int(rng.integers(2**32))}}
        by_statement = audit_documents(
            visit, _corpus_of(visit), np.zeros(1, int), asked, token_cap=size, extras=extras
        )["drops"]
        rows = pd.DataFrame([row for statement in by_statement for row in statement["drops"]])
        rows.loc[rows["method"] == CITED, "passes"] = 0  # they came with the output
        figures = rows.drop(columns=["label", "positive"]).set_index("method").astype(float)
        return figures.groupby("method", sort=False).mean().reset_index().to_dict("records")


def _corpus_of(visit: Visit) -> Corpus:
    size, splits = len(visit.whole), np.array([SPLITS.index("test")])
    return Corpus(np.arange(size), np.array([0, size]), np.ones((1, visit.labels)), splits, np.ones(size, bool))


def _is_used(units: Sequence[int], drawn_on: Mapping[int, float]) -> bool:
    """Over half of it must be, or citing everything would always be right."""
    return 2 * sum(unit in drawn_on for unit in units) > len(units)
