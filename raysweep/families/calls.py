"""For a model that is given text itself: how many calls its audit makes, and a bound on them."""

import math
from bisect import bisect_right
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from raysweep.audit.limit import GUIDES, SPARE, stages_of
from raysweep.audit.measures import PERCENTS, removal_counts, top_count
from raysweep.audit.methods import METHODS
from raysweep.audit.methods.deletions import MASKS
from raysweep.cards.card import Card
from raysweep.data.text.cohort import Cohort
from raysweep.errors import InputError
from raysweep.families.base import entry_of
from raysweep.families.costs import PROCESS_BYTES, Cost, Workload
from raysweep.findings import Finding
from raysweep.store.entries import TaskEntry
from raysweep.units.pieces import Divide
from raysweep.verdict.terms import FIRST_LOOK

_VARIANT_LENGTH = 0.7  # of a note's, on average
_NOT_VARIANTS = 3  # a gradient, relevance, and a request for citations


def measured(cohort: Cohort, divide: Divide, probes: int, seconds: float) -> dict[str, Any]:
    """The facts that its calls are estimated from. `seconds` is for a whole note."""
    counts = [len(division.spellings) for division in divide(cohort.some_test_texts(100), [])]
    first_calls = probes + len(cohort.rows("validation")) + len(cohort.rows("test"))
    return {"unit_counts": counts, "first_calls": first_calls, "call_seconds": seconds}


def cost_of_calls(card: Card, work: Workload) -> Cost:
    model, later = entry_of(card), _audit_calls(card, work) if "erasure" in card.analyses else 0
    first, seconds = model.facts["first_calls"], model.facts["call_seconds"]
    later, memory = min(later, (work.audit.max_calls or np.inf) - first), 2 * PROCESS_BYTES + 6 * model.parameters
    whole_notes = first + later * _VARIANT_LENGTH
    sent = {"calls": round(first + later), "tokens": round(whole_notes * model.facts.get("call_tokens", 0))}
    return Cost(first * seconds, (whole_notes - first) * seconds, memory, 0, **sent)


def check_budget(card: Card, work: Workload) -> Finding | None:
    """Refuses a bound that leaves no sample, and warns of one that cuts it."""
    most, first = work.audit.max_calls, entry_of(card).facts["first_calls"]
    wanted = min(work.most_audited, work.task.test_documents)
    each, needed = _audit_calls(card, work) / wanted, min(wanted, 2 * FIRST_LOOK)
    enough = f"about {round(first + each * needed, -2):,.0f}"
    if (notes := int((most - first) // each)) < 2:
        raise InputError(
            f"{card.title}: audit.max_calls is {most:,}. Scoring the table takes {first:,} calls, and explaining a "
            f"note up to about {each:,.0f} more. Allow {enough}, or give it fewer notes."
        )
    if notes >= min(wanted, work.audit.sample):
        return None
    way = f" A verdict would need {enough} calls." if notes < needed else ""
    cut = "{model}: audit.max_calls cuts the sample to about {notes} notes.{way}"
    return Finding("sample_cut", cut, model=card.encoder, notes=notes, way=way)


def affordable(
    card: Card, task: TaskEntry, lengths: np.ndarray, wanted: int, most: int, drawn: Callable[[int], np.ndarray]
) -> int:
    """The size of its samples. `drawn` gives, for a size, how many labels' samples each test document is in."""
    each, first = np.array([_calls(card, task, int(units)) for units in lengths]), entry_of(card).facts["first_calls"]
    if (size := bisect_right(range(1, wanted + 1), most - first, key=lambda size: drawn(size) @ each)) < 2:
        needed = first + drawn(2) @ each
        raise ValueError(f"the first two notes of the sample are long, and need an audit.max_calls of {needed:,}")
    return size


def _audit_calls(card: Card, work: Workload) -> float:
    each = np.mean([_calls(card, work.task, units) for units in entry_of(card).facts["unit_counts"]])
    return float(each) * work.labels_sampled * min(work.most_audited, work.task.test_documents)


def _calls(card: Card, task: TaskEntry, units: int) -> int:
    """At most, for one document and label."""
    methods, supplied = sum(method.needs in card.capabilities for method in METHODS.values()), len(task.explanations)
    calls = leaderboard_calls(units, methods, supplied) + (supplied_calls(units, supplied) if supplied else 0)
    facts = entry_of(card).facts
    if card.noise or facts.get("may_vary"):  # each order's deletions are asked again, and then the limit's
        calls += (methods + supplied + 4) * _deleted_levels(units)
    return math.ceil(calls * (1 + facts.get("checks", 0)))


@cache
def leaderboard_calls(units: int, methods: int, supplied: int) -> int:
    """For one label, beyond the prediction's own call."""
    steps, levels = stages_of(units, removal_counts(units)), _deleted_levels(units)
    searched = len(GUIDES) * (steps[-1] + SPARE * (len(steps) - 1))
    orders = methods + supplied + 3  # with chance's, the search's and signed attention's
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
