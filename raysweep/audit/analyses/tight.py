"""The adversary for several labels, with longer spent on bringing it and its bound together."""

from collections.abc import Iterator

from raysweep._util.columns import FLOAT, Row, columns
from raysweep.audit.analyses.adversary import solved
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.documents import Encoded
from raysweep.audit.settings import EPSILON, Setting
from raysweep.models.capabilities import Capability

_NAMES = "tight_jsd tight_bound tight_delta"


def _rows(encoded: Encoded, *, epsilon: float) -> Iterator[Row]:
    for document in encoded.documents:
        row = solved("tight", encoded, document, epsilon, tight=True)
        yield {name: row[name] for name in _NAMES.split()}


ANALYSIS = Analysis(
    run=_rows,
    needs=Capability.LINEAR_HEAD,
    columns=columns(FLOAT, _NAMES),
    settings=[EPSILON],
    switches=[Setting("tight_bound", False)],
    asked=lambda audit, _, labels: audit["tight_bound"] and labels > 1,
    per_label=False,
)
