"""The search for a small set of one patient's units, and the tests that it did not use.

z is the calibrated log odds, less those at the threshold. `docs/verdicts.md` says which false finding each test stops.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, logit

REVISION = 1
CONFIRMED, PARTIAL, WITHIN_NOISE = "confirmed", "partial", "within_noise"
LEAST_UNITS, MOST_UNITS = 3, 8
_CALLS, _MORE_CALLS = 40, 16
_BEYOND_THE_LINE, _LEAST_RISE = 0.4, 0.1
_SURE, _NO_EFFECT = 0.7, 1e-6
_DRAWS, _PRUNING_DRAWS, _PARTNERS, _REWORDINGS = 5, 2, 2, 2
_LUCK = 3  # SDs of noise, which the best of a search's calls may owe to it
_LONGEST_ALONE = 80  # words
_PRUNING, _PARTNERING, _TESTING, _FRESH = range(4)  # streams of random numbers

Chosen = Sequence[int]
Variant = Hashable
Random = np.random.Generator


class Case(ABC):
    """One patient's units, and the variants that can be made of them. A draw has a stand-in for each chosen unit."""

    sizes: np.ndarray
    """Each unit's, in words if it has any."""
    seed: int
    """From the patient's own record, so that no batch bears on the answer."""

    @abstractmethod
    def deleted(self, chosen: Chosen) -> Variant: ...

    @abstractmethod
    def draw(self, chosen: Chosen, rng: Random) -> dict[int, Hashable]: ...

    @abstractmethod
    def replaced(self, draw: dict[int, Hashable], rng: Random, nudged: Chosen = ()) -> Variant:
        """To nudge a unit is to swap it with a neighbour, where units have no fixed places."""

    def reworded(self, chosen: Chosen, rng: Random) -> Variant | None:
        """With other words in exactly the chosen units' shape, if they have one."""
        return None

    @abstractmethod
    def others_like(self, chosen: Chosen, rng: Random) -> list[int]:
        """For each chosen unit, one that is not."""

    @abstractmethod
    def transplants(self, draws: Sequence[dict[int, Hashable]], rng: Random) -> list[tuple[Variant, Variant]]:
        """For each draw, an unflagged patient's record with the chosen units put in, and with their stand-ins."""


@dataclass(frozen=True)
class Outcome:
    tier: str | None
    chosen: Chosen = ()
    failed: str | None = None
    """The step at which the last try ended."""
    line: float = 0


class _Failed(Exception):
    pass


class Inquiry:
    """Each distinct variant is scored once."""

    def __init__(
        self, case: Case, score: Callable[[list[Variant]], np.ndarray], whole: float, noise: float = 0
    ) -> None:
        """`noise` is the SD of z."""
        self._case, self._score, self._whole, self._luck = case, score, whole, _LUCK * noise
        self._known: dict[Variant, float] = {}

    @property
    def calls(self) -> int:
        return len(self._known)

    def z(self, variants: Sequence[Variant]) -> np.ndarray:
        if new := [variant for variant in dict.fromkeys(variants) if variant not in self._known]:
            self._known.update(zip(new, self._score(new).tolist(), strict=True))
        return np.array([self._known[variant] for variant in variants])

    def without(self, chosen: Chosen) -> float:
        return self.without_each([sorted(chosen)])[0]

    def without_each(self, sets: Sequence[Chosen]) -> np.ndarray:
        return self.z([*map(self._case.deleted, sets)])

    def leave_one_out(self) -> np.ndarray:
        """Each unit's support. Where none is missed, each may be enough by itself, and is tried alone."""
        units = range(len(self._case.sizes))
        falls = self._whole - self.without_each([[unit] for unit in units])
        if falls.max() > _NO_EFFECT + 2 * self._luck:
            return falls
        return self.without_each([[other for other in units if other != unit] for unit in units])

    def outcome(self, ranking: Chosen) -> Outcome:
        if self._whole < self._luck:
            return Outcome(None, failed=WITHIN_NOISE)
        tiers, failed = [(CONFIRMED, 0.0, _CALLS)], None
        if (sureness := expit(self._whole)) >= _SURE:
            tiers.append((PARTIAL, logit((sureness + 0.5) / 2), _MORE_CALLS))
        for tier, line, calls in tiers:
            try:
                chosen = self._searched(ranking, line - _BEYOND_THE_LINE - self._luck, self.calls + calls)
                chosen = self._pruned(chosen) if len(chosen) > 1 else chosen
                chosen = sorted(self._with_partners(chosen[0], ranking, line) if len(chosen) == 1 else chosen)
                self._test(chosen, line)
                return Outcome(tier, chosen, line=line)
            except _Failed as step:
                failed = str(step)
        return Outcome(None, failed=failed)

    def undone(self, outcome: Outcome) -> float:
        """The share of fresh stand-ins that leave the patient over the line."""
        rng = self._random(_FRESH, outcome.chosen)
        variants = [self._case.replaced(self._case.draw(outcome.chosen, rng), rng) for _ in range(_DRAWS)]
        return float((self.z(variants) >= outcome.line).mean())

    def _random(self, purpose: int, chosen: Chosen) -> Random:
        return np.random.default_rng([self._case.seed, purpose, *sorted(chosen)])

    def _searched(self, ranking: Chosen, goal: float, most_calls: int) -> list[int]:
        """Each round finds the shortest start of the ranking that is still needed, and keeps its last unit."""
        chosen, rest, turned = list[int](), list(ranking[:-1]), [ranking[-1], *ranking[:-2]]
        # One unit must stay. Where several findings are each enough, a ranking cannot see them, and one may be last.
        if self.without(rest) > goal >= self.without(turned):
            rest = turned

        def is_enough(count: int) -> bool:
            if self.calls >= most_calls and self._case.deleted(sorted(chosen + rest[:count])) not in self._known:
                raise _Failed("search")
            return self.without(chosen + rest[:count]) <= goal

        too_few, enough = 0, 1
        while not is_enough(enough):
            _require(enough < len(rest), "search")
            too_few, enough = enough, min(enough + 1 if enough < 4 else 6 if enough < 6 else 2 * enough, len(rest))
        while count := _least(is_enough, too_few, enough):
            _require(len(chosen) < MOST_UNITS, "search")
            chosen.append(rest[count - 1])
            del rest[count - 1 :]
            # Where effects add up, all the rest are needed, and one call shows it.
            too_few, enough = (-1, len(rest) - 1) if rest and is_enough(len(rest) - 1) else (len(rest) - 1, len(rest))
        return chosen

    def _pruned(self, chosen: list[int]) -> list[int]:
        """Without those that helped only by making the record shorter, or by moving another."""
        case, rng, variants = self._case, self._random(_PRUNING, chosen), []
        for draw in (case.draw(chosen, rng) for _ in range(_PRUNING_DRAWS)):
            variants.append(case.replaced(draw, rng))
            variants += [case.replaced({n: draw[n] for n in draw if n != back}, rng, [back]) for back in chosen]
        replaced, *put_back = self.z(variants).reshape(_PRUNING_DRAWS, -1).mean(axis=0)
        return [unit for unit, z in zip(chosen, put_back, strict=True) if z - replaced >= _LEAST_RISE + self._luck]

    def _with_partners(self, found: int, ranking: Chosen, line: float) -> list[int]:
        """A flag may need several things together, and then deleting any one is enough."""

        def is_needed(unit: int) -> bool:
            rng = self._random(_PARTNERING, [unit])
            replaced = partial(self._case.replaced, self._case.draw([unit], rng), rng)
            return self.without([unit]) <= line - _BEYOND_THE_LINE - self._luck and self.z([replaced()])[0] < line

        return [found, *filter(is_needed, [unit for unit in ranking if unit != found][:_PARTNERS])]

    def _test(self, chosen: list[int], line: float) -> None:
        case, rng, sizes = self._case, self._random(_TESTING, chosen), self._case.sizes
        _require(bool(chosen), "prune")
        is_short = (len(chosen) == 1 and sizes[chosen[0]] <= _LONGEST_ALONE) or 3 * sizes[chosen].sum() <= sizes.sum()
        _require(is_short and 2 * len(chosen) <= len(sizes), "size")
        _require(self.without(chosen) < line - self._luck, "prune")

        draws = [case.draw(chosen, rng) for _ in range(_DRAWS)]
        replaced = self.z([case.replaced(draw, rng) for draw in draws])
        _require((replaced >= line).sum() <= 1, "replacement")
        fall = self._whole - np.median(replaced)
        reworded = [*filter(None, (case.reworded(chosen, rng) for _ in range(_REWORDINGS)))]
        _require(not reworded or any(self._whole - self.z([one])[0] >= fall / 2 for one in reworded), "shape")

        moved = [dict(zip(case.others_like(chosen, rng), draw.values(), strict=True)) for draw in draws]
        shams = self.z([case.replaced(draw, rng, chosen) for draw in moved])
        _require((self._whole - shams >= fall / 2).sum() <= 1 and (shams[:, None] <= replaced).sum() <= 1, "sham")

        pairs = self.z([variant for pair in case.transplants(draws, rng) for variant in pair]).reshape(-1, 2)
        _require(np.median(pairs[:, 0] - pairs[:, 1]) >= fall / 4, "transplant")


def _require(holds: bool | np.bool_, step: str) -> None:
    if not holds:
        raise _Failed(step)


def _least(is_enough: Callable[[int], bool], too_few: int, enough: int) -> int:
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if is_enough(middle) else (middle, enough)
    return enough
