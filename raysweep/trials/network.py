"""What an autoencoder's trial shares with its untrained control, so that both start from the same model."""

from typing import TYPE_CHECKING

import numpy as np

from raysweep.trials.context import Context
from raysweep.trials.epochs import fields_of
from raysweep.trials.fold import Fold, FoldTrial, membership_of

if TYPE_CHECKING:
    from raysweep.temporal.autoencoder import Autoencoder

START_KEYS = {"cell", "window", "decoder_size", "observer_size", "q", "recipe", "seed"}
"""The keys of `temporal` that bear on a model before its first epoch."""


class NetworkTrial(FoldTrial):
    @property
    def fold_seed(self) -> int:
        return self.settings["seed"] * 1000 + self.fold

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.fold_seed)

    def random_model(self, fold: Fold, device: str) -> "Autoencoder":
        from raysweep.models.fitting import seeded
        from raysweep.temporal.autoencoder import Autoencoder, Design

        active = fold.scaling.active
        with seeded(self.fold_seed):
            model = Autoencoder(Design(variables=len(active), **fields_of(Design, self.settings))).to(device)
        model.observer.active.copy_(model.observer.active.new_tensor(active))
        return model

    def membership(self, context: Context, fold: Fold, rng: np.random.Generator) -> np.ndarray:
        """(groups, variables), among the active variables. Shuffling deals them out again, in groups as large."""
        active = fold.scaling.active
        membership = membership_of(context.series[self.task]) & active
        if self.prior == "shuffled":
            membership[:, active] = rng.permutation(membership[:, active], axis=1)
        return membership
