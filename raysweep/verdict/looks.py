"""Auditing one checkpoint's label on more and more patients, in an order fixed beforehand, until the answers are known.

The looks are replayed from the drops that have been measured, so they end alike wherever and whenever they run.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from raysweep.audit.analyses.drops import CHANCE, LIMIT, SIGNED_ATTENTION
from raysweep.audit.documents import half_each
from raysweep.audit.methods import METHODS
from raysweep.findings import Finding
from raysweep.verdict.advice import Advice, advise
from raysweep.verdict.answers import Patients
from raysweep.verdict.shares import LAST_ALPHA, Drops, Measured, Rule, Sample, Tested
from raysweep.verdict.terms import CLASSES, CONTROL, FIRST_LOOK, LAST_LOOK, NO, YES

_MOST_DOCUMENTS = 4  # a patient, on average, in a look


class Level(NamedTuple):
    subgroup: str
    name: str
    members: np.ndarray
    """A mask of the documents."""


class Wanted(Exception):
    """The next look."""

    def __init__(self, documents: np.ndarray, stopped: Collection[str]) -> None:
        self.documents, self.stopped = documents, sorted(stopped)


@dataclass(frozen=True, kw_only=True)
class Pool:
    """The documents that may be audited for one label: the test set's, and after them any of validation's."""

    patients: np.ndarray
    positive: np.ndarray
    """The predicted class."""
    test_documents: int
    seed: int = 0
    cap: int | None = None
    """The most documents, for both classes together. With none, each class goes on to LAST_LOOK patients."""
    covered: Mapping[str, np.ndarray] = field(default_factory=dict)
    """For each supplied explanation, a mask of the test documents that it scores."""
    levels: Sequence[Level] = ()
    inflation: float = 1
    has_classes: bool = True
    """Statements have none, and all count as positive."""

    @cached_property
    def _order(self) -> np.ndarray:
        """It starts as the sample of the other analyses does."""
        rng, rest = np.random.default_rng(self.seed), len(self.patients) - self.test_documents
        return np.append(rng.permutation(self.test_documents), self.test_documents + rng.permutation(rest))

    def sample(self, predicted: str, size: int, method: str = LIMIT, level: Level | None = None) -> Sample:
        """As far as the first `size` patients."""
        order = self._among(self._order, self.covered.get(method))
        allowed = order if self.cap is None else order[np.isin(order, half_each(order, self.positive, self.cap))]
        everyone, allowed = (
            self._among(some[self.positive[some] == (predicted == "positive")], level.members if level else None)
            for some in (order, allowed)
        )
        firsts = np.sort(np.unique(self.patients[allowed], return_index=True)[1])
        documents = allowed[: min(firsts[size] if size < len(firsts) else len(allowed), _MOST_DOCUMENTS * size)]
        is_last = len(documents) == len(allowed) or (self.cap is None and size >= LAST_LOOK)
        return Sample(documents, self.counted(documents, predicted, everyone), is_last)

    def counted(self, documents: np.ndarray, predicted: str, everyone: np.ndarray) -> Patients:
        sampled, in_all = (len(np.unique(self.patients[some])) for some in (documents, everyone))
        return Patients(sampled, f" predicted {predicted}" if self.has_classes else "", in_all - sampled)

    def _among(self, documents: np.ndarray, members: np.ndarray | None) -> np.ndarray:
        return documents if members is None else documents[np.isin(documents, np.flatnonzero(members))]


@dataclass(frozen=True)
class Board:
    """Each method's tests, by predicted class."""

    tests: Mapping[str, Mapping[str, Tested]]
    judged: Sequence[str]
    advice: Advice
    samples: Mapping[str, Sample]
    """Those on which chance and the limit stand."""


def _sizes() -> Iterator[int]:
    return (FIRST_LOOK * 2**look for look in count())


class Looks:
    """Its boards raise `Wanted` where they need drops that it lacks."""

    def __init__(self, pool: Pool, drops: Mapping[str, Drops], margin: float, obstacle: Finding | None = None) -> None:
        """With an `obstacle`, no look could give an answer, so there is only one."""
        self.pool, self.obstacle = pool, obstacle
        self._measured = Measured(drops, pool.patients, pool.inflation)
        self._methods = [name for name in (*METHODS, SIGNED_ATTENTION) if name in drops and name not in pool.covered]
        self._methods += sorted(pool.covered)
        self._rule = Rule(margin, max(len({*self._methods} - {CONTROL, SIGNED_ATTENTION}), 1))
        self._failed: set[str] = set()

    @cached_property
    def board(self) -> Board:
        tests: dict[str, dict[str, Tested]] = {method: {} for method in self._methods}
        samples: dict[str, Sample] = {}
        possibly = [name for name in CLASSES if len(self.pool.sample(name, 1).documents)]
        self._failed = set()
        for size in _sizes():
            samples |= {name: self.pool.sample(name, size) for name in possibly}
            drawn = {
                (method, name): self.pool.sample(name, size, method) if method in self.pool.covered else samples[name]
                for method in self._methods
                for name in possibly
                if method not in self._failed
            }
            self._require([*samples.values(), *drawn.values()], self._failed)
            judged, surely, possibly = self._classes(samples)
            rule = replace(self._rule, ways_to_fail=2 * len(judged))
            for (method, name), sample in drawn.items():
                tests[method][name] = Tested(self._measured, method, sample, rule)
            self._failed |= {
                method for method, name in drawn if name in surely and tests[method][name].answer.answer == NO
            }
            board = Board(tests, judged, advise(tests, judged, self.obstacle), samples)
            if self.obstacle or not self._is_open(board, surely, possibly):
                break
        return board

    def _require(self, samples: Sequence[Sample], stopped: Collection[str]) -> None:
        documents = np.unique(np.concatenate([np.empty(0, int), *(sample.documents for sample in samples)]))
        if len(lacking := documents[~self._measured.has(CHANCE, documents)]):
            raise Wanted(lacking, stopped)

    def _classes(self, samples: Mapping[str, Sample]) -> tuple[list[str], list[str], list[str]]:
        """Those that are judged, those that surely will be, and those that may be.

        Where deleting changes little, as in a note with no finding, there is nothing to point at. So a class is judged
        if its limit is at least half the other's.
        """
        limits = {name: self._measured.limit(sample) for name, sample in samples.items()}
        largest = max(limit for limit, _ in limits.values())
        lead = {name: limit - min(largest, largest / 2) for name, (limit, _) in limits.items()}
        doubt = {}
        for name, (limit, own) in limits.items():
            others = [its / 2 for other, (_, its) in limits.items() if other != name]
            doubt[name] = 0 if limit == largest else np.linalg.norm([own, *others])
        judged, surely, possibly = ([name for name in lead if lead[name] >= side * doubt[name]] for side in (0, 1, -1))
        return judged, surely, possibly

    def _is_open(self, board: Board, surely: Collection[str], possibly: Collection[str]) -> bool:
        """Whether another look could change attention's answer, a supplied explanation's, or the advice."""
        can_grow = any(not board.samples[name].is_last for name in possibly)

        def is_open(method: str) -> bool:
            tests = {name: tested for name, tested in board.tests[method].items() if name in possibly}
            in_doubt = any(name not in surely and tested.answer.answer != YES for name, tested in tests.items())
            return method not in self._failed and ((in_doubt and can_grow) or any(t.is_open for t in tests.values()))

        wanted = {"attention", *self.pool.covered} & {*self._methods}
        if all(not board.samples[name].is_last or _has_enough(board.samples[name]) for name in board.judged):
            wanted |= {*board.advice.rivals}
            if board.advice.is_in_doubt and can_grow:
                return True
        if "attention" in self._failed and SIGNED_ATTENTION in board.tests:
            lows = (board.tests[SIGNED_ATTENTION][name].shares["drop"].low(LAST_ALPHA) for name in board.judged)
            wanted |= {SIGNED_ATTENTION} if min(lows) > self._rule.margin else set()
        return any(map(is_open, wanted))

    @cached_property
    def by_level(self) -> list[tuple[Level, Board]]:
        """A level with enough patients is audited until the advised method's answer is known, and attention's."""
        board, pool = self.board, self.pool
        pursued = [method for method in dict.fromkeys([board.advice.method, "attention"]) if method in board.tests]
        pursued = [method for method in pursued if method not in self._failed and board.advice.method]
        large = [
            (number, name)
            for number, level in enumerate(pool.levels)
            for name in board.advice.holds_for
            if _has_enough(pool.sample(name, 4 * FIRST_LOOK, level=level))
        ]
        rule = replace(self._rule, ways_to_fail=2 * max(len(large) * len(pursued), 1))
        sizes, still_open = dict.fromkeys(large, 0), large
        for size in _sizes():
            drawn = {
                (key, method): pool.sample(key[1], size, method or LIMIT, pool.levels[key[0]])
                for key in still_open
                for method in pursued
            }
            self._require([*drawn.values()], {*self._methods} - {*pursued})
            sizes |= dict.fromkeys(still_open, size)
            tests = {key: Tested(self._measured, key[1] or LIMIT, sample, rule) for key, sample in drawn.items()}
            if not (still_open := list(dict.fromkeys(key for (key, _), tested in tests.items() if tested.is_open))):
                break
        return [(level, self._of_level(number, sizes, rule)) for number, level in enumerate(pool.levels)]

    def _of_level(self, number: int, sizes: Mapping[tuple[int, str], int], rule: Rule) -> Board:
        board, level = self.board, self.pool.levels[number]
        tests: dict[str, dict[str, Tested]] = {method: {} for method in self._methods}
        for method, name in [(method, name) for method, own in board.tests.items() for name in own]:
            whole = self.pool.sample(name, len(self.pool.patients), method, level)
            if (number, name) in sizes:
                sample = self.pool.sample(name, sizes[number, name], method, level)
            else:
                sample = replace(whole, is_last=False, documents=board.tests[method][name].sample.documents)
            documents = sample.documents[np.isin(sample.documents, whole.documents)]
            documents = documents[self._measured.has(method, documents)]
            is_last = len(documents) == len(whole.documents) or not _has_enough(whole)
            is_last |= sample.is_last and len(documents) == len(sample.documents)
            sample = Sample(documents, self.pool.counted(documents, name, whole.documents), is_last)
            tests[method][name] = Tested(self._measured, method, sample, rule)
        return replace(board, tests=tests)


def _has_enough(sample: Sample) -> bool:
    return sample.patients.count >= FIRST_LOOK
