"""An adversary that is no more peaked than the model's own attention."""

from collections.abc import Iterator

from raysweep._util.columns import FLOAT, Row, columns
from raysweep.audit.analyses.adversary import solved
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.documents import Encoded
from raysweep.audit.settings import EPSILON
from raysweep.models.capabilities import Capability

_NAMES = "capped_jsd capped_bound capped_delta"


def _rows(encoded: Encoded, *, epsilon: float) -> Iterator[Row]:
    for document in encoded.documents:
        row = solved("capped", encoded, document, epsilon, cap=document.attention.max())
        yield {name: row[name] for name in _NAMES.split()}


ANALYSIS = Analysis(
    run=_rows, needs=Capability.LINEAR_HEAD, columns=columns(FLOAT, _NAMES), settings=[EPSILON], on_baselines=False
)
