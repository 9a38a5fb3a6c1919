"""What the `tuned` start scores with no training: under the clinical prior, a shuffled one, and on pure noise.

python -m analysis.untrained_start [DATA]

Without DATA, the synthetic hospital stands in for PhysioNet 2019.
"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from analysis.hourly_folds import sepsis
from raysweep.models.fitting import seeded
from raysweep.temporal.autoencoder import Autoencoder, Design
from raysweep.temporal.evaluation import evaluate
from raysweep.temporal.observer import log_prior
from raysweep.temporal.warm_start import warm_start
from raysweep.trials.fold import Fold
from raysweep.units.stays import Stays

FOLDS = 5
SHOWN = ["reconstruction_r2", "observer_r2", "prior_mass", "encoder_mass", "probe_roc_auc"]


def at_the_start(stays: Stays, membership: np.ndarray, number: int, *, shuffled: bool = False) -> dict[str, Any]:
    fold, rng = Fold.of(stays, FOLDS, number), np.random.default_rng(number)
    active = fold.scaling.active
    membership = membership & active
    if shuffled:
        membership[:, active] = rng.permutation(membership[:, active], axis=1)
    with seeded(number):
        model = Autoencoder(Design(variables=len(active), dimensions=len(membership)))
    model.observer.active.copy_(torch.from_numpy(active))
    warm_start(model, fold.training.values, membership)
    log_beta = log_prior(membership, active)
    return evaluate(model, fold.training, fold.held_out, fold.measured, membership, log_beta, rng)[0]


if __name__ == "__main__":
    task = sepsis(Path(sys.argv[1]) if sys.argv[1:] else None)
    noise = replace(task.stays, values=np.random.default_rng(0).normal(size=task.stays.values.shape))
    cases = {"Clinical prior": (task.stays, False), "Shuffled prior": (task.stays, True), "Pure noise": (noise, False)}
    print(f"{task.name}: the mean ± SD over {FOLDS} held-out folds\n")
    print(f"| Untrained | {' | '.join(SHOWN)} |\n" + "|---" * (len(SHOWN) + 1) + "|")
    for name, (stays, shuffled) in cases.items():
        folds = pd.DataFrame(at_the_start(stays, task.membership, number, shuffled=shuffled) for number in range(FOLDS))
        print(f"| {name} | {' | '.join(f'{folds[one].mean():.3f} ± {folds[one].std():.3f}' for one in SHOWN)} |")
