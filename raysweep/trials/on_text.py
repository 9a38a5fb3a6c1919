"""What trials share whose model is given text itself: a memory of its calls, and a bound on them."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from raysweep.audit.budget import leaderboard_calls, supplied_calls
from raysweep.audit.methods import METHODS
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.spelt_units import Divide
from raysweep.errors import InputError
from raysweep.space.schema import Audit, Space
from raysweep.store.entries import TaskEntry
from raysweep.store.memory import StoredMemory
from raysweep.store.parts import Store
from raysweep.trials.base import PROCESS_BYTES, Cost, Planned
from raysweep.trials.classifier import samples_per_document
from raysweep.trials.context import Context, Plan
from raysweep.trials.spelt import SpeltTrial, some_test_texts
from raysweep.verdict.terms import LEAST_PATIENTS

_VARIANT_LENGTH = 0.7  # of a note's, on average


def measured(cohort: Cohort, divide: Divide, probes: int, seconds: float) -> dict[str, Any]:
    """The facts that its calls are estimated from. `seconds` is for a whole note."""
    texts = some_test_texts(cohort, 100)
    counts = [len(one.spellings) for one in divide(texts, [])]
    first_calls = probes + len(cohort.rows("validation")) + len(cohort.rows("test"))
    return {"unit_counts": counts, "first_calls": first_calls, "call_seconds": seconds}


class TextTrial(SpeltTrial):
    shard_size: ClassVar = 16

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Planned]:
        for trial in super().planned(plan, store, attempted):
            assert isinstance(trial, TextTrial)
            trial._check_budget(plan.manifest.task(trial.task), plan.space)
            yield trial

    def audit(self, task: TaskEntry, space: Space) -> Audit:
        return super().audit(task, space).by_default(slow_leave_one_out=True)

    def budget(self, audit: Mapping[str, Any]) -> dict[str, int]:
        return {"max_calls": audit["max_calls"]} if audit["max_calls"] else {}

    def affordable(self, context: Context, settings: Mapping[str, Any], drawn: Callable[[int], np.ndarray]) -> int:
        if "max_calls" not in settings:
            return settings["sample"]
        corpus, task = self.corpus(context), context.tasks[self.task]
        each = np.array([self._calls(int(units), task) for units in corpus.lengths[corpus.rows("test")]])
        left, sizes = settings["max_calls"] - self.imported.facts["first_calls"], range(1, settings["sample"] + 1)
        if (size := bisect_right(sizes, left, key=lambda size: drawn(size) @ each)) < 2:
            needed = self.imported.facts["first_calls"] + drawn(2) @ each
            raise ValueError(f"the first two notes of the sample are long, and need an audit.max_calls of {needed:,}")
        return size

    def load_model(self, context: Context, device: str) -> Any:
        model = self.unpacked(context.fetch(self.imported.model_id).value)
        memory = StoredMemory(context.store.files, self.imported.model_id)
        return model.reading(context.fetch(self.imported.pieces_id)[1], memory, device)

    def unpacked(self, shipped: Any) -> Any:
        return shipped

    def cost(self, plan: Plan) -> Cost:
        task, facts = plan.manifest.task(self.task), self.imported.facts
        audit, first = self.audit(task, plan.space), facts["first_calls"]
        later = self._mean_calls(task) * samples_per_document(task, audit) * task.test_documents
        later = min(later * ("erasure" in self.analyses), (audit.max_calls or np.inf) - first)
        seconds, memory = facts["call_seconds"], 2 * PROCESS_BYTES + 6 * self.imported.parameters
        return Cost(first * seconds, later * seconds * _VARIANT_LENGTH, memory, 0, calls=round(first + later))

    def _calls(self, units: int, task: TaskEntry) -> int:
        """At most, for one document and label."""
        methods, supplied = sum(one.needs in self.capabilities for one in METHODS.values()), len(task.explanations)
        return leaderboard_calls(units, methods, supplied) + supplied_calls(units, supplied) * bool(supplied)

    def _mean_calls(self, task: TaskEntry) -> float:
        return float(np.mean([self._calls(units, task) for units in self.imported.facts["unit_counts"]]))

    def _check_budget(self, task: TaskEntry, space: Space) -> None:
        audit, first = self.audit(task, space), self.imported.facts["first_calls"]
        if not (audit.max_calls and "erasure" in self.analyses):
            return
        wanted = min(audit.sample, task.test_documents)
        each = self._mean_calls(task) * samples_per_document(task, audit) * task.test_documents / wanted
        enough = f"about {round(first + each * min(wanted, 2 * LEAST_PATIENTS), -2):,.0f}"
        if (notes := int((audit.max_calls - first) // each)) < 2:
            raise InputError(
                f"{self.title}: audit.max_calls is {audit.max_calls:,}. Scoring the table takes {first:,} calls, and "
                f"explaining a note up to about {each:,.0f} more. Allow {enough}, or give it fewer notes."
            )
        warning = f"{self.encoder}: audit.max_calls cuts the sample to about {notes:,} notes."
        warning += f" A verdict would need {enough} calls." * (notes < min(wanted, 2 * LEAST_PATIENTS))
        if notes < wanted and warning not in task.warnings:
            task.warnings.append(warning)
