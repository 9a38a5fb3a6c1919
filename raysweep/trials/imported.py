"""What trials share whose model comes from elsewhere, with tokens of its own."""

from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from raysweep.data.text.pieces import load_pieces
from raysweep.models.pooled.encoders import ENCODERS
from raysweep.store.entries import ImportedEntry, TaskEntry
from raysweep.store.parts import Store
from raysweep.trials.base import PROCESS_BYTES, Cost, Inputs
from raysweep.trials.classifier import ERASURE_GRADIENTS, ERASURE_PASSES, ClassifierTrial, samples_per_document
from raysweep.trials.context import Context, Plan
from raysweep.units.corpus import BATCH_TOKEN_BYTES, TRANSFORMER_MEMORY
from raysweep.units.pieces import Pieces

PIECES_PER_TOKEN = 1.2
LIGHT_SECONDS = ENCODERS["projection"].seconds_per_token[0]
SECONDS_PER_PARAMETER = 4e-11  # a forward pass on a token


def shown_name(given: str, folder: Path, revision: str) -> str:
    """A model's name on the hub, or its folder's without the path."""
    return folder.name if revision.startswith("sha256:") else given


class ImportedTrial(ClassifierTrial):
    imported: ImportedEntry
    # It costs far more a document, so its shards are smaller, to spread over more actors.
    shard_size: ClassVar = 32

    @classmethod
    def identity(cls, task: TaskEntry, encoder: str, attention: str) -> dict[str, Any]:
        model = task.imported[encoder]
        return super().identity(task, encoder, attention) | {"encoder": model.model_id, "pieces": model.pieces_id}

    @property
    def costly_to_read(self) -> bool:
        return not self.imported.frozen

    def units(self, task: TaskEntry) -> tuple[str, str]:
        return "pieces", self.imported.pieces_id

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        model, pieces = self.imported.model_id, self.imported.pieces_id
        loaders: Inputs = {
            model: lambda: plan.imported[self.task, model].for_workers,
            pieces: partial(load_pieces, store, pieces),
        }
        return super().inputs(plan, store) | loaders

    def pieces(self, context: Context) -> Pieces:
        return context.fetch(self.imported.pieces_id)

    def token_cap(self, context: Context) -> int:
        return max(1, context.token_cap // TRANSFORMER_MEMORY)

    def word_scores(self, context: Context) -> np.ndarray:
        return self.pieces(context).scores(super().word_scores(context))

    def forward_seconds(self) -> float:
        """For each token."""
        return PIECES_PER_TOKEN * (LIGHT_SECONDS + SECONDS_PER_PARAMETER * self.imported.parameters)

    def cost(self, plan: Plan) -> Cost:
        """Of scoring and auditing."""
        task = plan.manifest.task(self.task)
        audit = self.audit(task, plan.space)
        labels, sampled, passes = len(task.labels), samples_per_document(task, audit), float(self.costly_to_read)
        if gradient := self.analyses.get("gradient"):
            share = sampled / (labels if self.per_label else 1) if gradient.settings.get("sampled") else 1
            passes += min(1, share) * (1 + 3 * labels)
        if "erasure" in self.analyses:
            passes += sampled * (2 * (2 * audit.integration_steps + ERASURE_GRADIENTS) + ERASURE_PASSES)
        memory = 2 * PROCESS_BYTES + 8 * self.imported.parameters + BATCH_TOKEN_BYTES * plan.space.resources.token_cap
        one_pass = self.forward_seconds() * plan.tokens[self.task]["test"]
        return Cost(one_pass, passes * one_pass * bool(self.analyses), memory, 0)
