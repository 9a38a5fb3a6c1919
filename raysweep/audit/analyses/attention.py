"""The attention itself, which is always stored."""

from collections.abc import Iterator

from raysweep._util.columns import FLOAT, Row, columns
from raysweep.audit.analyses.base import PROFILE, Analysis, profile
from raysweep.audit.documents import Encoded
from raysweep.models.capabilities import Capability


def _rows(encoded: Encoded) -> Iterator[Row]:
    for document in encoded.documents:
        yield {"max_attention": document.attention.max(), "attention_profile": profile(document.attention)}


ANALYSIS = Analysis(
    run=_rows,
    needs=Capability.EXPOSE_ATTENTION,
    columns=columns(FLOAT, "max_attention"),
    unit_columns=columns(PROFILE, "attention_profile"),
    asked=lambda *_: True,
)
