"""Running analyses on test documents."""

from collections.abc import Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from raysweep._util.columns import Row
from raysweep.arrays.corpus import Corpus
from raysweep.audit.analyses import ANALYSES
from raysweep.audit.documents import Extras, encoded_batches
from raysweep.models.capabilities import Capability, Model


def audit_documents(
    model: Model,
    corpus: Corpus,
    positions: np.ndarray,
    requests: Mapping[str, Mapping[str, Any]],
    *,
    token_cap: int,
    extras: Extras | None = None,
) -> dict[str, list[Row]]:
    """Run each analysis in `requests`, with its settings, on the held-out documents at `positions`, in that order.

    With attention per label, each document has a row for each label in turn, as if the model had that label alone.
    """
    from raysweep.models.devices import TokenCap  # it brings in torch, which a finished sweep does without

    chosen, extras, runs, keep_graph = corpus.held_out()[positions], extras or Extras(), {}, False
    for name, given in requests.items():
        analysis = ANALYSES[name]
        if missing := analysis.needs & ~model.capabilities:
            raise ValueError(f"The analysis '{name}' needs {missing.name}, which this model cannot do.")
        keys = *(setting.name for setting in analysis.settings), *given.keys() & {"sampled", "masks"}
        runs[name] = partial(analysis.run, **{key: given[key] for key in keys})
        keep_graph |= Capability.DIFFERENTIATE in analysis.needs and not given.get("sampled")

    def audit(cap: int) -> dict[str, list[Row]]:
        results: dict[str, list[list[Row]]] = {name: [[] for _ in chosen] for name in requests}
        for group, _, encoded in encoded_batches(model, corpus, chosen, positions, cap, extras, keep_graph=keep_graph):
            for name, run in runs.items():
                for place, row in zip(group, run(encoded), strict=True):
                    results[name][place].append(row)
        return {name: list(chain.from_iterable(found)) for name, found in results.items()}

    try:
        return TokenCap(token_cap).run(audit)
    finally:
        model.keep_answers()
