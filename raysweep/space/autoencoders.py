"""A time-series task's trials, with stable ids. Raise a revision when a change alters its results."""

from collections.abc import Iterator
from typing import Any

from raysweep.space.schema import Temporal
from raysweep.store.entries import AutoencoderEntry, SeriesEntry
from raysweep.store.ids import chained_id

_REVISION = 1
_MODEL_KEYS = {
    "cell",
    "window",
    "decoder_size",
    "observer_size",
    "q",
    "loss",
    "recipe",
    "epochs",
    "batch_size",
    "learning_rate",
    "seed",
}


def expand_autoencoders(series: SeriesEntry, temporal: Temporal) -> Iterator[AutoencoderEntry]:
    grids = {"agnostic": temporal.lambda_agnostic}
    if series.groups:
        shuffled = temporal.lambda_shuffled if any(temporal.lambda_aware) else []
        grids = {"aware": temporal.lambda_aware, **grids, "shuffled": shuffled}
    for prior, strengths in (*grids.items(), ("pca", [0.0])):
        for strength in strengths:
            for fold in range(temporal.folds):
                yield autoencoder(series, prior, strength, fold, autoencoder_settings(series, temporal, prior))


def autoencoder_settings(series: SeriesEntry, temporal: Temporal, prior: str) -> dict[str, Any]:
    shape = {"folds": temporal.folds, "dimensions": len(series.groups) or temporal.dimensions}
    return shape if prior == "pca" else shape | temporal.model_dump(include=_MODEL_KEYS)


def autoencoder(
    series: SeriesEntry, prior: str, strength: float, fold: int, settings: dict[str, Any]
) -> AutoencoderEntry:
    # An agnostic trial is scored against the groups too, so they are part of every id but PCA's.
    groups = None if prior == "pca" else [[name, sorted(members)] for name, members in series.groups.items()]
    identity = settings | {"prior": prior, "lambda": float(strength), "groups": groups}
    config_id = chained_id("autoencoder", _REVISION, series.series_id, identity)
    return AutoencoderEntry(
        trial_id=chained_id("trial", 1, config_id, {"fold": fold}),
        config_id=config_id,
        task=series.name,
        prior=prior,
        strength=strength,
        fold=fold,
        settings=settings,
    )
