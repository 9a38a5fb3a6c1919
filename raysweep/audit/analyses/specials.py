"""How much attention falls on special tokens, which are never removed or shown."""

from raysweep._util.columns import FLOAT, columns
from raysweep.audit.analyses.base import Analysis
from raysweep.models.capabilities import Capability

ANALYSIS = Analysis(
    run=lambda encoded: ({"special_attention": document.special_attention} for document in encoded.documents),
    needs=Capability.SPECIAL_TOKENS,
    columns=columns(FLOAT, "special_attention"),
    asked=lambda *_: True,
    per_label=False,
)
