"""What a trial or an audit actor is handed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from raysweep.models.pretrained.encoder import Transformer
from raysweep.store.entries import ClassifierEntry, ImportedEntry, SeriesEntry, TaskEntry
from raysweep.store.parts import Store
from raysweep.sweep.frozen_states import with_cached_states
from raysweep.units.corpus import Corpus

# A transformer's backward pass holds far more memory a token than a BiLSTM's, so its token cap is divided by this.
_IMPORTED_MEMORY = 8


@dataclass(frozen=True)
class Context:
    store: Store
    tasks: Mapping[str, TaskEntry]
    series: Mapping[str, SeriesEntry]
    fetch: Callable[[str], Any]
    """Gives a task's data by its part's id, or a fresh copy of an imported model by its own, from the object store."""
    token_cap: int

    def corpus(self, trial: ClassifierEntry) -> Corpus:
        """The task's documents in the tokens that this trial's model reads."""
        if (model := trial.imported) is None:
            return self.fetch(self.tasks[trial.task].tokens_id)
        pieces = self.fetch(model.pieces_id)
        if model.own:
            return pieces.in_own_ids()
        return with_cached_states(self.store.files, model, pieces) if model.frozen else pieces.corpus

    def token_cap_for(self, trial: ClassifierEntry) -> int:
        return max(1, self.token_cap // _IMPORTED_MEMORY) if trial.imported else self.token_cap

    def transformer(self, model: ImportedEntry) -> Transformer:
        encoder: Transformer = self.fetch(model.model_id)
        encoder.piece_ids = torch.tensor(self.fetch(model.pieces_id).piece_ids)
        return encoder


def spans_key(task: TaskEntry, model: ImportedEntry | None) -> str:
    """Under this lie the task's evidence and explanations, in a model's tokens."""
    return f"{task.annotations_id}-{model.pieces_id if model else task.tokens_id}"
