"""The output when the regression's log odds take the place of attention."""

from collections.abc import Iterator

from raysweep._util.columns import BY_LABEL, FLOAT, Row, columns
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.documents import Encoded
from raysweep.audit.measures import jsd
from raysweep.models.capabilities import Capability


def _rows(encoded: Encoded) -> Iterator[Row]:
    from raysweep.models.pooled.attention import log_odds_attention

    for document in encoded.documents:
        swapped = log_odds_attention(encoded.word_scores[document.units])
        logits = document.logits_under(swapped)
        yield {
            "logodds_jsd": jsd(swapped, document.attention),
            "logodds_delta": encoded.change(logits, document.logits).mean(),
            "logodds_predictions": encoded.model.link(logits),
        }


ANALYSIS = Analysis(
    run=_rows,
    needs=Capability.SUBSTITUTE_ATTENTION,
    columns=columns(FLOAT, "logodds_jsd logodds_delta") + columns(BY_LABEL, "logodds_predictions"),
    reads="word_scores",
)
