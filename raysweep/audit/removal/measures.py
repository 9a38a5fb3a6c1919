"""DeYoung et al.'s measures (2020): by the size of each score, and on the model's own probability."""

from collections.abc import Mapping

import numpy as np

from raysweep.audit.documents import Document
from raysweep.audit.rankings import ranking, top_count
from raysweep.audit.removal.variants import PERCENTS, Removal, top_units
from raysweep.models.link import Link

MEASURES = ("erasure", "comprehensiveness", "sufficiency")


def deleted_and_kept(document: Document, sizes: Mapping[str, np.ndarray], seed: int) -> Removal:
    """(rankings, 2, levels): without the top units, and then with them alone. The same draws break all ties."""
    counts = [top_count(len(document.units), percent) for percent in PERCENTS]
    orders = (ranking(values, document.generator(seed)) for values in sizes.values())
    return Removal(document, np.array([[top_units(order), ~top_units(order, counts)] for order in orders]))


def measures(link: Link, document: Document, label: int, logits: np.ndarray) -> dict[str, float]:
    """From one ranking's logits for `deleted_and_kept`."""
    whole = link(document.logits)[label]
    deleted, kept = (whole - link(logits)[..., label]) * (1 if whole >= 0.5 else -1)
    return dict(zip(MEASURES, (np.abs(deleted).mean(), deleted.mean(), kept.mean()), strict=True))
