"""Training and measuring an autoencoder on one fold, from stored inputs to stored parts."""

import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np
import torch

from raysweep.models.fitting import seeded
from raysweep.store.embeddings import embeddings_table
from raysweep.store.entries import AutoencoderEntry, SeriesEntry
from raysweep.sweep.epochs import Scores, checkpointed_epochs, fields_of, fit_record
from raysweep.sweep.worker import Context
from raysweep.temporal.autoencoder import Autoencoder, Design
from raysweep.temporal.evaluation import dependence, embed, measure, pca_control, prior_mass, probe
from raysweep.temporal.training import AutoencoderFit, AutoencoderSettings
from raysweep.units.stays import Scaling, Stays, fold_patients


@dataclass(frozen=True)
class _Fold:
    scaling: Scaling
    training: Stays
    validation: Stays
    held_out: Stays
    held_out_patients: np.ndarray
    measured: np.ndarray

    @classmethod
    def of(cls, trial: AutoencoderEntry, place: Context) -> "_Fold":
        stays: Stays = place.fetch(place.series[trial.task].series_id)
        patients = fold_patients(len(stays), trial.settings["folds"], trial.fold)
        training, validation, held_out = map(stays.only, patients)
        scaling = Scaling.fit(training)
        if not scaling.active.any():
            raise ValueError("no variable varies among this fold's training patients")
        scaled = scaling.apply(training), scaling.apply(validation), scaling.apply(held_out)
        return cls(scaling, *scaled, patients[2], ~np.isnan(held_out.values))


def fit_pca(trial: AutoencoderEntry, place: Context) -> None:
    started, fold = time.monotonic(), _Fold.of(trial, place)
    scores = pca_control(fold.training, fold.held_out, fold.measured, trial.settings["dimensions"])
    place.store.put("trial", trial.trial_id, trial.model_dump() | scores | {"seconds": time.monotonic() - started})


def autoencoder_fit(trial: AutoencoderEntry, place: Context, device: torch.device) -> AutoencoderFit:
    fold = _Fold.of(trial, place)
    return _fit(trial, fold, _membership(trial, place.series[trial.task], fold, _generator(trial)), device)


def _fit(trial: AutoencoderEntry, fold: _Fold, membership: np.ndarray, device: torch.device) -> AutoencoderFit:
    active, prior = fold.scaling.active, None if trial.prior == "agnostic" else membership
    with seeded(_seed(trial)):
        model = Autoencoder(Design(variables=len(active), **fields_of(Design, trial.settings))).to(device)
    model.observer.active.copy_(torch.from_numpy(active))
    settings = AutoencoderSettings(**fields_of(AutoencoderSettings, trial.settings))
    return AutoencoderFit(
        model, fold.training, fold.validation, settings, strength=trial.strength, membership=prior, seed=_seed(trial)
    )


def train_autoencoder(trial: AutoencoderEntry, place: Context, device: torch.device) -> Iterator[Scores]:
    """Yields each epoch's scores, and stores the trial when it runs out."""
    series, fold, rng = place.series[trial.task], _Fold.of(trial, place), _generator(trial)
    membership = _membership(trial, series, fold, rng)
    fit = _fit(trial, fold, membership, device)
    yield from checkpointed_epochs(fit, fit.settings.epochs, trial.trial_id, place.store)

    model, design = fit.model, fit.model.design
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


def _seed(trial: AutoencoderEntry) -> int:
    return trial.settings["seed"] * 1000 + trial.fold


def _generator(trial: AutoencoderEntry) -> np.random.Generator:
    return np.random.default_rng(_seed(trial))


def _membership(trial: AutoencoderEntry, series: SeriesEntry, fold: _Fold, rng: np.random.Generator) -> np.ndarray:
    """(groups, variables), among the active variables. Shuffling deals them out again, keeping each group's size."""
    active = fold.scaling.active
    rows = [np.isin(series.variables, members) for members in series.groups.values()]
    membership = np.array(rows, dtype=bool).reshape(-1, len(active)) & active
    if trial.prior == "shuffled":
        membership[:, active] = rng.permutation(membership[:, active], axis=1)
    return membership
