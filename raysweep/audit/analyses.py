"""The analyses by name, and running them on test documents."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from raysweep.audit import rows
from raysweep.audit.encoded import Extras, encode
from raysweep.audit.erasure import erasure_rows
from raysweep.audit.explanations import explanation_rows
from raysweep.audit.rows import Row
from raysweep.models.auditable import Auditable
from raysweep.models.memory import TokenCap
from raysweep.units.corpus import Corpus

SAMPLE_KEYS = ("sample", "sample_labels", "seed")


@dataclass(frozen=True)
class Analysis:
    run: Callable[..., Iterator[Row]]
    settings: tuple[str, ...] = ()
    """The keys under `audit` in a space that `run` takes. They enter its id, with SAMPLE_KEYS if it is sampled."""
    revision: int = 1
    """Raise this when a change alters the analysis's results."""
    needs_regression: bool = False
    needs_evidence: bool = False
    needs_ranking: bool = False
    """It does not apply to uniform attention."""
    needs_linear_head: bool = False
    needs_explanations: bool = False
    sampled: bool = False
    can_be_sampled: bool = False
    """It keeps to the sample where its settings say `sampled`."""
    prefers_gpu: bool = False


ANALYSES = {
    "attention": Analysis(rows.attention_rows),
    "gradient": Analysis(rows.gradient_rows, ("seed",), can_be_sampled=True, prefers_gpu=True),
    "permutation": Analysis(rows.permutation_rows, ("permutations", "seed")),
    "logodds": Analysis(rows.logodds_rows, needs_regression=True),
    "adversary": Analysis(rows.adversary_rows, ("epsilon",), needs_linear_head=True),
    "tight": Analysis(rows.tight_rows, ("epsilon",), needs_linear_head=True),
    "search": Analysis(rows.search_rows, ("epsilon", "search_steps", "seed"), prefers_gpu=True),
    "capped": Analysis(rows.capped_rows, ("epsilon",), needs_ranking=True, needs_linear_head=True),
    "unique": Analysis(rows.unique_rows, ("epsilon", "seed"), needs_ranking=True, needs_linear_head=True),
    "evidence": Analysis(rows.evidence_rows, ("seed",), needs_evidence=True, needs_ranking=True),
    "erasure": Analysis(
        erasure_rows,
        ("integration_steps", "slow_leave_one_out", "seed"),
        needs_ranking=True,
        sampled=True,
        prefers_gpu=True,
    ),
    "explanations": Analysis(
        explanation_rows, ("seed",), needs_ranking=True, needs_explanations=True, prefers_gpu=True
    ),
}


def audit_documents(
    model: Auditable,
    corpus: Corpus,
    positions: np.ndarray,
    requests: Mapping[str, Mapping[str, Any]],
    *,
    token_cap: int,
    extras: Extras | None = None,
) -> dict[str, list[Row]]:
    """Run each analysis in `requests`, with its settings, on the test documents at `positions`, in that order.

    With attention per label, each document has a row for each label in turn, as if the model had that label alone.
    """
    chosen = corpus.rows("test")[positions]
    keep_graph = "gradient" in requests and not requests["gradient"].get("sampled")
    options = {
        name: {key: given[key] for key in (*ANALYSES[name].settings, *given.keys() & {"sampled"})}
        for name, given in requests.items()
    }

    def audit(cap: int) -> dict[str, list[Row]]:
        results: dict[str, list[list[Row]]] = {name: [[] for _ in chosen] for name in requests}
        for group in corpus.groups(chosen, cap):
            batch, places = corpus.batch(chosen[group], model.device), positions[group].tolist()
            for encoded in encode(model, batch, places, extras or Extras(), cap, keep_graph=keep_graph):
                for name in requests:
                    for place, row in zip(group, ANALYSES[name].run(encoded, **options[name]), strict=True):
                        results[name][place].append(row)
        return {name: [row for own in found for row in own] for name, found in results.items()}

    return TokenCap(token_cap).run(audit)
