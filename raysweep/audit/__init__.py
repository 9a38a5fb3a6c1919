"""Per-document tests of attention. Nothing here needs Ray or spaCy."""

from typing import TYPE_CHECKING

from raysweep._util.lazy import on_first_use
from raysweep.audit.adversary import Adversary, exact_adversary
from raysweep.audit.measures import jsd

if TYPE_CHECKING:
    from raysweep.audit.notebook import audit_model
    from raysweep.models.custom.protocol import AttentionModel, SeriesModel

__all__ = ["Adversary", "AttentionModel", "SeriesModel", "audit_model", "exact_adversary", "jsd"]
# These bring in torch, which the others do without.
__getattr__ = on_first_use(
    __name__, audit_model=".notebook", AttentionModel="..models.custom.protocol", SeriesModel="..models.custom.protocol"
)
