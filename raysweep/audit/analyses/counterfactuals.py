"""The output when attention is shuffled, or when the regression's log odds take its place."""

from collections.abc import Iterator

import numpy as np

from raysweep._util.columns import BY_LABEL, FLOAT, Row, columns
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.documents import Encoded
from raysweep.audit.measures import jsd
from raysweep.audit.settings import SEED, Setting
from raysweep.models.capabilities import Capability


def _permutation_rows(encoded: Encoded, *, permutations: int, seed: int) -> Iterator[Row]:
    for document in encoded.documents:
        places = np.broadcast_to(np.arange(len(document.units)), (permutations, len(document.units)))
        shuffled, calibrated = document.logits_permuted(document.generator(seed).permuted(places, axis=1)), None
        changes = encoded.change(shuffled, document.logits)
        if document.calibration:
            after, before = (encoded.calibrated(document.calibration, one) for one in (shuffled, document.logits))
            calibrated = np.median(np.abs(after - before), axis=0)
        yield {
            "permutation_delta": np.median(changes.mean(axis=1)),
            "permutation_by_label": np.median(changes, axis=0),
            "calibrated_permutation": calibrated,
        }


PERMUTATION = Analysis(
    run=_permutation_rows,
    needs=Capability.PERMUTE_ATTENTION,
    columns=columns(FLOAT, "permutation_delta") + columns(BY_LABEL, "permutation_by_label calibrated_permutation"),
    revision=2,
    uses=["calibration"],
    settings=[Setting("permutations", 100, gt=0), SEED],
)
"""How much the output moves when attention is shuffled among a document's own units."""


def _logodds_rows(encoded: Encoded) -> Iterator[Row]:
    from raysweep.models.pooled.attention import log_odds_attention

    for document in encoded.documents:
        swapped = log_odds_attention(encoded.word_scores[document.units])
        logits = document.logits_under(swapped)
        yield {
            "logodds_jsd": jsd(swapped, document.attention),
            "logodds_delta": encoded.change(logits, document.logits).mean(),
            "logodds_predictions": encoded.model.link(logits),
        }


LOGODDS = Analysis(
    run=_logodds_rows,
    needs=Capability.SUBSTITUTE_ATTENTION,
    columns=columns(FLOAT, "logodds_jsd logodds_delta") + columns(BY_LABEL, "logodds_predictions"),
    reads="word_scores",
)
"""The output when the regression's log odds take the place of attention."""
