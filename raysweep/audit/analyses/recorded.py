"""What is recorded of every document: its attention, and its calibrated prediction."""

from collections.abc import Iterator

import pyarrow as pa

from raysweep._util.columns import BY_LABEL, FLAG, FLOAT, Row, columns
from raysweep.audit.analyses.base import PROFILE, Analysis, profile
from raysweep.audit.documents import Encoded
from raysweep.models.capabilities import Capability

SPECIALS = Analysis(
    run=lambda encoded: ({"special_attention": document.special_attention} for document in encoded.documents),
    needs=Capability.SPECIAL_TOKENS,
    columns=columns(FLOAT, "special_attention"),
    asked=lambda *_: True,
    per_label=False,
)
"""How much attention falls on special tokens, which are never removed or shown."""


def _attention_rows(encoded: Encoded) -> Iterator[Row]:
    for document in encoded.documents:
        yield {"max_attention": document.attention.max(), "attention_profile": profile(document.attention)}


ATTENTION = Analysis(
    run=_attention_rows,
    needs=Capability.EXPOSE_ATTENTION,
    columns=columns(FLOAT, "max_attention"),
    unit_columns=columns(PROFILE, "attention_profile"),
    asked=lambda *_: True,
)
"""The attention itself, which is always stored."""


def _calibrated_rows(encoded: Encoded) -> Iterator[Row]:
    for document in encoded.documents:
        if (calibration := document.calibration) is None:
            raise ValueError("No calibration was given.")
        yield {
            "log_odds": encoded.model.link.log_odds(document.logits),
            "calibration_slope": calibration.slope,
            "calibration_offset": calibration.offset,
            "calibrated_predictions": encoded.calibrated(calibration, document.logits),
            "predicted_positive": calibration.positive,
            "cross_fitted": calibration.cross_fitted,
        }


CALIBRATED = Analysis(
    run=_calibrated_rows,
    needs=Capability.SCORE,
    columns=columns(BY_LABEL, "log_odds calibration_slope calibration_offset calibrated_predictions")
    + columns(pa.list_(FLAG), "predicted_positive cross_fitted"),
    asked=lambda *_: True,
    reads="calibration",
)
"""The calibrated prediction, by which verdicts are given."""
