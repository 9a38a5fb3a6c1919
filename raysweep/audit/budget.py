"""The most calls that the audit of one document can make of a model that is given text."""

from functools import cache

from raysweep.audit.methods.surrogate import MASKS
from raysweep.audit.rankings import top_count
from raysweep.audit.removal.guided import GUIDES, SPARE
from raysweep.audit.removal.limit import stages_of
from raysweep.audit.removal.variants import PERCENTS, removal_counts

_NOT_VARIANTS = 3  # a gradient, relevance, and a request for citations


@cache
def leaderboard_calls(units: int, methods: int, supplied: int) -> int:
    """For one label, beyond the prediction's own call."""
    steps, levels = stages_of(units), _deleted_levels(units)
    searched = len(GUIDES) * (steps[-1] + SPARE * (len(steps) - 1))
    orders = methods + supplied + 2  # with chance's and the search's
    # Deleting a single unit is among leave-one-out's variants.
    deleted = units + MASKS + searched + orders * max(levels - 1, 0)
    return int(min(deleted, 2 ** min(units, 30) - 2) + orders * levels + _NOT_VARIANTS)


def supplied_calls(units: int, supplied: int) -> int:
    """For the erasure of supplied explanations by size, beside attention's and chance's."""
    return (supplied + 2) * (_deleted_levels(units) + _kept_levels(units))


def _deleted_levels(units: int) -> int:
    return len(set(removal_counts(units)) - {0})


def _kept_levels(units: int) -> int:
    return len({top_count(units, percent) for percent in PERCENTS})
