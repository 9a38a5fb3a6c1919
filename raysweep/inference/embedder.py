"""Embedding new patients with a stored autoencoder."""

from typing import Any

import numpy as np
import pyarrow as pa
import torch

from raysweep.arrays.stays import Scaling
from raysweep.data.series import Series
from raysweep.errors import InputError
from raysweep.jobs import load_manifest
from raysweep.store import migrate
from raysweep.store.entries import SeriesEntry
from raysweep.store.files import ArrowFiles
from raysweep.store.manifest import sweep_ids
from raysweep.store.parts import Store, is_store
from raysweep.store.schemas import embeddings_table
from raysweep.temporal.autoencoder import Autoencoder, Design
from raysweep.temporal.evaluation import embed


class Embedder:
    def __init__(self, out: str, trial_id: str) -> None:
        files = ArrowFiles(out)
        store = Store(files)
        found = is_store(files) and trial_id.isalnum() and store.has("trial", trial_id)
        self._record: dict[str, Any] = store.record("trial", trial_id) if found else {}
        if "design" not in self._record:
            raise InputError(
                f"{files.location}: '{trial_id}' is no finished autoencoder. Take a trial_id from the `temporal` table."
            )
        self.task = migrate.with_what_was_learnt(store, _latest_entry(store, out, trial_id, self._record["task"]))
        self._scaling = Scaling(**store.arrays("trial", trial_id, "scaling"))
        self._model = Autoencoder(Design(**self._record["design"]))
        weights = store.arrays("trial", trial_id, "weights")
        self._model.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})

    def embed(self, series: Series) -> pa.Table:
        """Imputes and scales as the model's own training patients were."""
        order = np.argsort(series.patients)
        stays = self._scaling.apply(series.stays.only(order))
        synthetic = series.synthetic or self._record["synthetic"]
        patients = series.patient_table().take(order)
        return embeddings_table(patients, stays.lengths, embed(self._model, stays), self._record["names"], synthetic)


def _latest_entry(store: Store, out: str, trial_id: str, task: str) -> SeriesEntry:
    for sweep in reversed(sweep_ids(store)):
        if trial_id in (manifest := load_manifest(store, out, sweep)).jobs:
            return manifest.series[task]
    raise InputError(f"{out}: no sweep here lists this autoencoder. Run its raysweep.tune command again.")
