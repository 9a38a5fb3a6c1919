"""The calibrated prediction, by which verdicts are given."""

from collections.abc import Iterator

import pyarrow as pa

from raysweep._util.columns import BY_LABEL, FLAG, Row, columns
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.documents import Encoded
from raysweep.models.capabilities import Capability


def _rows(encoded: Encoded) -> Iterator[Row]:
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


ANALYSIS = Analysis(
    run=_rows,
    needs=Capability.SCORE,
    columns=columns(BY_LABEL, "log_odds calibration_slope calibration_offset calibrated_predictions")
    + columns(pa.list_(FLAG), "predicted_positive cross_fitted"),
    asked=lambda *_: True,
    reads="calibration",
)
