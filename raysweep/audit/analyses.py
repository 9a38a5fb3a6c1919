"""The analyses by name, and running them on test documents."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from raysweep.audit import rows
from raysweep.audit.encoded import Extras, encode
from raysweep.audit.erasure import erasure_rows
from raysweep.audit.rows import Row
from raysweep.notes.classifier import Classifier
from raysweep.notes.corpus import Corpus, under_cap
from raysweep.notes.memory import TokenCap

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
    sampled: bool = False
    prefers_gpu: bool = False


ANALYSES = {
    "attention": Analysis(rows.attention_rows),
    "gradient": Analysis(rows.gradient_rows, ("seed",), prefers_gpu=True),
    "permutation": Analysis(rows.permutation_rows, ("permutations", "seed")),
    "logodds": Analysis(rows.logodds_rows, needs_regression=True),
    "adversary": Analysis(rows.adversary_rows, ("epsilon",)),
    "tight": Analysis(rows.tight_rows, ("epsilon",)),
    "search": Analysis(rows.search_rows, ("epsilon", "search_steps", "seed"), prefers_gpu=True),
    "capped": Analysis(rows.capped_rows, ("epsilon",), needs_ranking=True),
    "unique": Analysis(rows.unique_rows, ("epsilon", "seed"), needs_ranking=True),
    "evidence": Analysis(rows.evidence_rows, ("seed",), needs_evidence=True, needs_ranking=True),
    "erasure": Analysis(
        erasure_rows,
        ("integration_steps", "slow_leave_one_out", "seed"),
        needs_ranking=True,
        sampled=True,
        prefers_gpu=True,
    ),
}


def audit_documents(
    model: Classifier,
    corpus: Corpus,
    positions: np.ndarray,
    requests: Mapping[str, Mapping[str, Any]],
    *,
    token_cap: int,
    extras: Extras | None = None,
) -> dict[str, list[Row]]:
    """Run each analysis in `requests`, with its settings, on the test documents at `positions`, in that order."""
    chosen = corpus.rows("test")[positions]

    def audit(cap: int) -> dict[str, list[Row]]:
        results: dict[str, dict[int, Row]] = {name: {} for name in requests}
        for group in under_cap(corpus.lengths[chosen], cap):
            batch = corpus.batch(chosen[group], model.device)
            encoded = encode(
                model, batch, positions[group].tolist(), extras or Extras(), cap, keep_graph="gradient" in requests
            )
            for name, settings in requests.items():
                found = ANALYSES[name].run(encoded, **{key: settings[key] for key in ANALYSES[name].settings})
                results[name].update(zip(group.tolist(), found, strict=True))
        return {name: [found[place] for place in range(len(chosen))] for name, found in results.items()}

    return TokenCap(token_cap).run(audit)
