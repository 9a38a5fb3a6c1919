"""Auditing a user's model in one call, with no Ray and no store."""

from collections.abc import Iterable, Sequence
from typing import Any
from warnings import warn

import numpy as np
import pandas as pd

from raysweep._util.columns import Row, of_one_label
from raysweep._util.wording import suggestion
from raysweep.arrays.corpus import SPLITS, Corpus
from raysweep.audit.analyses import ANALYSES, SETTINGS
from raysweep.audit.run import audit_documents
from raysweep.models.custom.adapter import CustomModel
from raysweep.models.custom.loading import detached_copy, unwrapped
from raysweep.models.custom.protocol import AttentionModel, ModelError, check_methods, checked_tokens
from raysweep.models.process import state_kept

_OFFERED = [name for name, one in ANALYSES.items() if name != "attention" and one.per_label and not one.reads]
_LEFT_OUT = {column.name for analysis in ANALYSES.values() for column in analysis.unit_columns}
# Without labels there is no calibration, and so no leaderboard.
_LEFT_OUT |= {"calibrated_permutation", "calibrated_unique", *ANALYSES["erasure"].listed}


@state_kept()
def audit_model(
    model: AttentionModel,
    documents: Iterable[str],
    *,
    analyses: Sequence[str] = ("gradient", "permutation", "adversary", "capped", "unique", "erasure"),
    epsilon: float = 0.01,
    permutations: int = 100,
    integration_steps: int = 16,
    search_steps: int = 500,
    seed: int = 0,
    linear: bool | None = None,
    token_cap: int = 4096,
) -> pd.DataFrame:
    """One row a document, with the columns of a sweep's `instances`; the model itself is left as it was.

    With attention per label there is one row a document and label, as in `label_instances`. `document` and `label`
    count from 0. A head that is not linear in the attention, or `linear=False`, gets the `search_` columns in place
    of the exact adversary's.
    """
    for name in (analyses := [analyses] if isinstance(analyses, str) else list(analyses)):
        if name not in _OFFERED:
            raise ValueError(f"'{name}' is not one of {', '.join(_OFFERED)}.{suggestion(name, _OFFERED)}")
    if not 0 < epsilon < 1 or min(permutations, integration_steps, search_steps, token_cap) < 1:
        raise ValueError("epsilon must lie between 0 and 1, and every count must be at least 1.")
    check_methods(model := unwrapped(model))
    ids = _ids(model, documents)
    custom = CustomModel.probed(detached_copy(model), ids)
    if not custom.linear and linear is None:
        warn(
            "logits() is not linear in the attention, so the search stands in for the exact adversary. "
            "If it ends in a sigmoid or a softmax, take that out.",
            stacklevel=3,
        )
    custom.linear = custom.linear and linear is not False
    if not custom.linear:
        analyses = ["search" if name == "adversary" else name for name in analyses]
    names = ["attention", *(name for name in analyses if ANALYSES[name].needs in custom.capabilities)]
    settings = {name: setting.default for name, setting in SETTINGS.items()} | {
        "epsilon": epsilon,
        "permutations": permutations,
        "integration_steps": integration_steps,
        "search_steps": search_steps,
        "seed": seed,
    }
    everyone, splits = np.arange(len(ids)), np.full(len(ids), SPLITS.index("test"))
    corpus = Corpus(np.concatenate(ids), np.cumsum([0, *map(len, ids)]), np.empty(0), splits, np.empty(0))
    found = audit_documents(custom, corpus, everyone, dict.fromkeys(names, settings), token_cap=token_cap)
    predictions, maps = custom.predict(corpus, everyone, token_cap), custom.labels if custom.per_label else 1
    rows = []
    for number, parts in enumerate(zip(*found.values(), strict=True)):
        document, label = divmod(number, maps)
        row: Row = {"tokens": len(ids[document]), "predictions": np.split(predictions[document], maps)[label]}
        row |= {key: value for part in parts for key, value in part.items() if key not in _LEFT_OUT}
        rows.append({"document": document} | ({"label": label} | of_one_label(row) if custom.per_label else row))
    return pd.DataFrame(rows).drop(columns="sample_weight", errors="ignore")


def _ids(model: Any, documents: Iterable[str]) -> list[np.ndarray]:
    if isinstance(documents, str | pd.DataFrame) or not (texts := list(documents)):
        raise ValueError("documents must be a list, or a column, of one or more texts.")
    ids = []
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise ValueError(f"Document {number} must be text, and is a {type(text).__name__}.")
        try:
            ids.append(checked_tokens(model, text)[:, 0])
        except ModelError as error:
            raise ModelError(f"On document {number}, {error}") from None
    return ids
