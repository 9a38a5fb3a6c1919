"""How often the rule for shares errs, and how soon it decides, on simulated drops whose true share is known.

python -m analysis.simulated_looks [AUDITS]
"""

import sys
from collections import Counter
from collections.abc import Sequence

import numpy as np

from raysweep.verdict.advice import worse
from raysweep.verdict.looks import Level, Looks, Pool
from raysweep.verdict.shares import Drops
from raysweep.verdict.terms import AT_MARGIN, MARGINS, NO, UNDECIDED, YES

SHARES = (0.1, 0.3, 0.4, 0.5, 0.7, 0.9)
_NOTES = 1.6  # a patient, on average


def simulated(
    rng: np.random.Generator,
    shares: float | Sequence[float],
    patients: int = 1200,
    *,
    methods: int = 1,
    skew: float = 1,
) -> Looks:
    """Flagged patients have the true share, or their level's. The others have little to explain, and a share of −0.4.

    A patient's notes are alike. At a `skew` of 1 the room is already more skewed than in TCGA's audits.
    """
    owners = np.arange(patients).repeat(1 + rng.poisson(_NOTES - 1, patients))
    positive, level = (rng.random(patients) < 0.5)[owners], rng.integers(np.size(shares), size=patients)[owners]
    room = rng.beta(1.5 / skew, 3.5 / np.cbrt(skew), patients)[owners] * rng.uniform(0.7, 1, len(owners))
    room, share = np.where(positive, room, room / 4), np.where(positive, np.atleast_1d(shares)[level], -0.4)
    chance = rng.normal(0.02, 0.02, len(owners))

    def drops(gains: np.ndarray, replaced: np.ndarray) -> Drops:
        return Drops(chance + gains, chance + replaced, np.ones(len(owners)), *np.zeros((2, len(owners))))

    def method() -> Drops:
        # Of the gap to the limit, each patient has a skewed part whose mean is 1.
        gap = (1 - share) * rng.gamma(8, 1 / 8, patients)[owners] * room
        return drops(*(room - gap * rng.uniform(0.8, 1.2, len(owners)) for _ in range(2)))

    names = ["attention", "contribution", "gradient", "attingrad", "integrated", "loo"][:methods]
    measured = {name: method() for name in names} | {"chance": drops(0 * room, 0 * room), "limit": drops(room, room)}
    levels = [Level("ward", str(number), level == number) for number in range(np.size(shares))]
    pool = Pool(
        patients=owners, positive=positive, test_documents=len(owners), levels=levels if np.ndim(shares) else ()
    )
    return Looks(pool, measured, MARGINS["faithful"])


def answers(share: float, audits: int, seed: int = 0, **design: float) -> tuple[Counter[str], float]:
    """Attention's, and the mean number of flagged patients that they took."""
    rng = np.random.default_rng([seed, round(100 * share)])
    boards = [simulated(rng, share, **design).board for _ in range(audits)]  # type: ignore[arg-type]
    counts = Counter(worse(board.tests["attention"], board.judged).answer for board in boards)
    return counts, float(np.mean([board.tests["attention"]["positive"].sample.patients.count for board in boards]))


def named_levels(shares: Sequence[float], audits: int, seed: int = 0) -> Counter[str]:
    """In how many audits each level is said to fail, and under "any", some level."""
    rng, counts = np.random.default_rng(seed), Counter[str]()
    for _ in range(audits):
        boards = simulated(rng, shares).by_level
        failed = [level.name for level, board in boards if board.tests["attention"]["positive"].answer.answer == NO]
        counts.update([*failed, "any"] if failed else [])
    return counts


def main(audits: int) -> None:
    kinds = (YES, NO, AT_MARGIN, UNDECIDED)
    print(
        f"{audits:,} synthetic audits a row\n\n| True share | {' | '.join(kinds)} | Flagged patients |\n{'|---' * 6}|"
    )
    rows: list[tuple[str, float, dict[str, float]]] = [(f"{share}", share, {}) for share in SHARES]
    rows += [(f"{share}, a tenth hold half the room", share, {"skew": 8}) for share in (0.4, 0.5, 0.7)]
    rows += [("0.5, 60 patients a class", 0.5, {"patients": 120})]
    for name, share, design in rows:
        counts, patients = answers(share, audits, **design)  # type: ignore[arg-type]
        print(
            f"| {name} | {' | '.join(f'{counts[kind] / audits:.1%}' for kind in kinds)} | {patients:.0f} |", flush=True
        )
    rng = np.random.default_rng(0)
    advised = np.mean([simulated(rng, 0.5, methods=6).board.advice.method is not None for _ in range(audits // 2)])
    print(f"\nOf six methods at 0.5, one is advised in {advised:.1%}.")
    for shares in ([0.9, 0.9, 0.9, 0.1], [0.9, 0.9, 0.9, 0.3], [0.7] * 4, [0.9, 0.9, 0.9, 0.5]):
        counts = named_levels(shares, audits // 4)
        print(f"Levels at {shares}: the last is named in {counts['3']}, and any in {counts['any']}, of {audits // 4}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
