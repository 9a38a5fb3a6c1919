"""Training and measuring an autoencoder on one fold, from stored inputs to stored parts."""

import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np
import torch

from raysweep.fitting import seeded
from raysweep.store.embeddings import embeddings_table
from raysweep.store.manifest import AutoencoderEntry, SeriesEntry
from raysweep.sweep.epochs import Scores, checkpointed_epochs, fields_of, fit_record
from raysweep.sweep.worker import Workplace
from raysweep.temporal.autoencoder import Autoencoder, Design
from raysweep.temporal.evaluation import dependence, embed, measure, pca_control, prior_mass, probe
from raysweep.temporal.stays import Scaling, Stays, fold_patients
from raysweep.temporal.training import AutoencoderFit, Regimen


@dataclass(frozen=True)
class _Fold:
    scaling: Scaling
    training: Stays
    validation: Stays
    held_out: Stays
    held_out_patients: np.ndarray
    measured: np.ndarray

    @classmethod
    def of(cls, trial: AutoencoderEntry, place: Workplace) -> "_Fold":
        stays: Stays = place.fetch(place.series[trial.task].series_id)
        patients = fold_patients(len(stays), trial.settings["folds"], trial.fold)
        training, validation, held_out = map(stays.only, patients)
        scaling = Scaling.fit(training)
        if not scaling.active.any():
            raise ValueError("no variable varies among this fold's training patients")
        scaled = scaling.apply(training), scaling.apply(validation), scaling.apply(held_out)
        return cls(scaling, *scaled, patients[2], ~np.isnan(held_out.values))


def fit_pca(trial: AutoencoderEntry, place: Workplace) -> None:
    started, fold = time.monotonic(), _Fold.of(trial, place)
    scores = pca_control(fold.training, fold.held_out, fold.measured, trial.settings["dimensions"])
    place.store.put("trial", trial.trial_id, trial.model_dump() | scores | {"seconds": time.monotonic() - started})


def train_autoencoder(trial: AutoencoderEntry, place: Workplace, device: torch.device) -> Iterator[Scores]:
    """Yields each epoch's scores, and stores the trial when it runs out."""
    series, fold = place.series[trial.task], _Fold.of(trial, place)
    seed, active = trial.settings["seed"] * 1000 + trial.fold, fold.scaling.active
    rng = np.random.default_rng(seed)
    membership = _membership(series, active, rng if trial.prior == "shuffled" else None)
    prior = None if trial.prior == "agnostic" else membership
    design = Design(variables=len(series.variables), **fields_of(Design, trial.settings))
    with seeded(seed):
        model = Autoencoder(design).to(device)
    model.observer.active.copy_(torch.from_numpy(active))
    regimen = Regimen(**fields_of(Regimen, trial.settings))
    fit = AutoencoderFit(
        model, fold.training, fold.validation, regimen, strength=trial.strength, membership=prior, seed=seed
    )
    yield from checkpointed_epochs(fit, regimen.epochs, trial.trial_id, place.store)

    scores, q = measure(model, fold.held_out, fold.measured, fit.log_prior)
    embeddings, maps = embed(model, fold.held_out), {"q": q}
    scores["probe_roc_auc"] = probe(
        embed(model, fold.training), fold.training.outcome, embeddings, fold.held_out.outcome
    )
    if series.groups:
        maps |= {
            "membership": membership,
            "dependence": dependence(model, fold.held_out, fold.training, membership, rng),
        }
        scores["prior_mass"] = prior_mass(q, membership)
        scores["encoder_mass"] = prior_mass(maps["dependence"], np.diag(membership.any(axis=1)))
    # Only a dimension that was trained towards a group has earned its name.
    named = trial.prior == "aware" and trial.strength > 0
    names = list(series.groups) if named else [f"dimension_{number + 1}" for number in range(design.dimensions)]
    patients = place.store.table("series", series.series_id, "patients").take(fold.held_out_patients)
    record = trial.model_dump() | fit_record(fit, device) | scores
    place.store.put(
        "trial",
        trial.trial_id,
        record
        | {
            "design": asdict(design),
            "variables": series.variables,
            "names": names,
            "max_hours": series.max_hours,
            "synthetic": series.synthetic,
        },
        weights=fit.best_arrays(),
        scaling=asdict(fold.scaling),
        maps=maps,
        embeddings=embeddings_table(patients, fold.held_out.lengths, embeddings, names, series.synthetic),
    )


def _membership(series: SeriesEntry, active: np.ndarray, shuffler: np.random.Generator | None) -> np.ndarray:
    """(groups, variables), among the active variables. Shuffling deals them out again, keeping each group's size."""
    rows = [np.isin(series.variables, members) for members in series.groups.values()]
    membership = np.array(rows, dtype=bool).reshape(-1, len(active)) & active
    if shuffler:
        membership[:, active] = shuffler.permutation(membership[:, active], axis=1)
    return membership
