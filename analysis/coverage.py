"""How often a configuration's 95% interval holds the truth, in simulation.

python -m analysis.coverage
"""

import numpy as np

from raysweep.verdict.bootstrap import Bootstrap, interval, over_patients, ratio, seed_pairs

_PATIENTS, _PATIENT_SD, _TRUTH = 100, 0.1, 0.5


def covered(kind: str, seeds: int, seed_ratio: float, repeats: int, *, patients_alone: bool = False) -> float:
    """`seed_ratio` is the SD of one seed's statistic over the standard error that comes from patients."""
    rng, everyone = np.random.default_rng([seeds, len(kind)]), np.ones((seeds, _PATIENTS))
    bootstrap, seed_sd, hits = Bootstrap(np.arange(_PATIENTS), seeds, rng), seed_ratio * _PATIENT_SD / _PATIENTS**0.5, 0
    for _ in range(repeats):
        by_patient, by_seed = rng.normal(0, _PATIENT_SD, _PATIENTS), rng.normal(0, seed_sd, (seeds, 1))
        values = _TRUTH + by_patient + by_seed + rng.normal(0, _PATIENT_SD / 2, everyone.shape)
        if kind == "mean":
            statistic = bootstrap.mean(values, everyone)
        elif kind == "share":
            limits = rng.uniform(0.2, 1, _PATIENTS) * rng.uniform(0.7, 1.3, (seeds, 1))
            statistic = ratio(bootstrap.mean(values * limits, everyone), bootstrap.mean(limits, everyone))
        else:  # a pair has a part from each of its seeds, and one of its own
            pairs = values[seed_pairs(seeds)].mean(axis=1)
            pairs += rng.normal(0, seed_sd / 8**0.5, (len(pairs), 1))
            statistic = ratio(bootstrap.pair_total(pairs), bootstrap.pair_total(np.ones_like(pairs)))
        found = interval(over_patients(statistic) if patients_alone else statistic)
        hits += found is not None and found[1] <= _TRUTH <= found[2]
    return hits / repeats


if __name__ == "__main__":
    ratios = (0, 0.5, 1, 2, 4, 8, 16)
    print(f"| Statistic | Seeds | {' | '.join(map(str, ratios))} |\n{'|---' * (2 + len(ratios))}|")
    for kind, seeds in (("mean", 2), ("mean", 3), ("share", 2), ("share", 3), ("stable", 3), ("stable", 5)):
        print(f"| {kind} | {seeds} | {' | '.join(f'{covered(kind, seeds, one, 4000):.1%}' for one in ratios)} |")
