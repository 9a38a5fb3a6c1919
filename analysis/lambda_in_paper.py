"""Why has λ so little effect in the `paper` space? Each row changes one reading of paper B, on the first fold.

python -m analysis.lambda_in_paper [--data DATA] [--patients N] [--epochs N] [--only READING ...] [--strengths λ ...]

Without --data, the synthetic hospital stands in for PhysioNet 2019.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from analysis.hourly_folds import Sepsis, sepsis
from raysweep.models.fitting import seeded
from raysweep.space.load import load_space
from raysweep.temporal.autoencoder import Autoencoder, Design, Terms, padded
from raysweep.temporal.evaluation import measure, prior_mass
from raysweep.temporal.observer import Observer
from raysweep.temporal.training import AutoencoderFit, AutoencoderSettings
from raysweep.units.stays import Scaling, fold_patients

PAPER = load_space("paper")[0].temporal


@dataclass(frozen=True)
class Reading:
    q: str = "softmax"
    loss: str = "corrected"
    """`literal` has λ weigh the fit too."""
    fit: str = "share"
    """The observer's squared error: as a `share` of variance, its `mean`, or half its `sum` over a stay."""
    sign: int = 1
    """−1 gives equation 10 as printed, which rewards disagreeing with the prior."""
    scaled_w: bool = True
    """W is multiplied by the number of variables, which the paper does not do."""
    p_scale: float = 1
    """Q is taken of this multiple of P, as if the observer's inputs had an SD of 1 / p_scale."""
    unit_range: bool = False
    """Inputs run from 0 to 1, where raysweep standardises them."""


READINGS = {
    "paper": Reading(),
    "literal": Reading(loss="literal", fit="sum"),
    "printed": Reading(loss="literal", fit="sum", sign=-1, scaled_w=False),
    "literal-mean": Reading(loss="literal", fit="mean"),
    "literal-share": Reading(loss="literal", fit="sum", q="share"),
    "sum": Reading(fit="sum"),
    "mean": Reading(fit="mean"),
    "share": Reading(q="share"),
    "unscaled-w": Reading(scaled_w=False),
    "p-times-10": Reading(p_scale=10),
    "unit-range": Reading(unit_range=True),
}


class ReadObserver(Observer):
    def __init__(self, design: Design, reading: Reading) -> None:
        super().__init__(
            variables=design.variables, dimensions=design.dimensions, size=design.observer_size, q=design.q
        )
        self.reading = reading

    @property
    def weight(self) -> Tensor:
        return super().weight if self.reading.scaled_w else self.linear.weight

    def distributions(self, attention: Tensor) -> Tensor:
        return super().distributions(attention * self.reading.p_scale)


class ReadAutoencoder(Autoencoder):
    def __init__(self, design: Design, reading: Reading) -> None:
        # The design's loss decides the terms, and the reading's how λ weighs them.
        super().__init__(design)
        self.observer, self.reading = ReadObserver(design, reading), reading

    def terms(self, inputs: Tensor, mask: Tensor, log_prior: Tensor | None) -> Terms:
        reconstruction, fit, complexity = super().terms(inputs, mask, log_prior)
        if self.reading.fit == "mean":
            fit = fit * 2 * len(mask) / (mask.sum() * self.design.dimensions)
        return Terms(reconstruction, fit, self.reading.sign * complexity)

    def loss(self, terms: Terms, strength: float) -> Tensor:
        weight = strength if self.reading.loss == "literal" else 1
        return terms.reconstruction + weight * terms.fit + strength * terms.complexity


def trained(task: Sepsis, reading: Reading, strength: float, epochs: int) -> list[float]:
    """Reconstruction R², observer R², prior mass and the median of each row's largest abs(P), on held-out patients."""
    raw = [task.stays.only(patients) for patients in fold_patients(len(task.stays), PAPER.folds, 0)]
    scaling = Scaling.fit(raw[0])
    parts = [scaling.apply(part) for part in raw]
    if reading.unit_range:
        low, width = parts[0].values.min(axis=0), np.ptp(parts[0].values, axis=0).clip(min=1e-6)
        parts = [replace(part, values=(part.values - low) / width) for part in parts]
    (training, validation, held_out), membership = parts, task.membership & scaling.active
    loss = "corrected" if reading.fit == "share" else "literal"
    with seeded(PAPER.seed):
        design = Design(variables=membership.shape[1], dimensions=len(membership), q=reading.q, loss=loss)
        model = ReadAutoencoder(design, reading)
    model.observer.active.copy_(torch.from_numpy(scaling.active))
    settings = AutoencoderSettings(
        epochs=epochs, batch_size=PAPER.batch_size, learning_rate=PAPER.learning_rate, recipe=PAPER.recipe
    )
    fit = AutoencoderFit(model, training, validation, settings, strength=strength, membership=membership, seed=0)
    for _ in range(epochs):
        fit.run_epoch()
    fit.keep_best()
    scores, q = measure(model, held_out, ~np.isnan(raw[2].values), fit.log_prior)
    with torch.no_grad():
        inputs, mask = padded(held_out)
        p = model.observer.weight.abs() * model.observer(inputs[mask])[1][:, None]
    mass = prior_mass(q, membership) or 0
    return [scores["reconstruction_r2"], scores["observer_r2"], mass, p.amax(dim=-1).median().item()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--patients", type=int, help="the first so many, in their shuffled order")
    parser.add_argument("--epochs", type=int, default=PAPER.epochs)
    parser.add_argument("--only", nargs="+", choices=READINGS, default=list(READINGS), metavar="READING")
    parser.add_argument("--strengths", nargs="+", type=float, default=[0, 1, 5], metavar="λ")
    given = parser.parse_args()
    torch.set_num_threads(1)
    task = sepsis(given.data)
    task = replace(task, stays=task.stays.only(np.arange(len(task.stays))[: given.patients]))
    print(f"{task.name}: {len(task.stays):,} patients, {given.epochs} epochs\n")
    print("| Reading | λ | Reconstruction R² | Observer R² | Prior mass | Largest abs(P) |\n" + "|---" * 6 + "|")
    for name in given.only:
        for strength in given.strengths:
            figures = trained(task, READINGS[name], strength, given.epochs)
            print(f"| {name} | {strength:g} | {' | '.join(f'{figure:.3f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()
