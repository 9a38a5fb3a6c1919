"""`--dry-run`'s estimate for `full` on cohorts of the papers' sizes. Nothing is measured.

python -m analysis.projection
"""

from raysweep.space.load import load_space
from raysweep.store.entries import SeriesEntry, TaskEntry
from raysweep.store.manifest import Manifest
from raysweep.trials.base import LATER
from raysweep.trials.context import Plan
from raysweep.trials.kinds import estimates, extend_plan
from raysweep.trials.regression import regression_id

# Training and test documents, mean tokens and labels, from paper A's table 3.
TASKS = {
    "readmission": (29_289, 5_000, 3_865, 1),
    "mortality": (26_022, 5_000, 3_901, 1),
    "phenotyping": (31_075, 5_000, 3_641, 25),
    "hip": (3_650, 794, 2_624, 1),
    "knee": (2_988, 630, 2_586, 1),
}
SEPSIS = {"patients": 2_395, "hours": 109_886, "max_hours": 48}


def plan_at_published_sizes() -> Plan:
    space = load_space("full")[0]
    plan = Plan(space, Manifest(space={}), None)
    shared = {"source": "mimic", "synthetic": False, "flow": [], "warnings": []}
    for name, (train, test, tokens, labels) in TASKS.items():
        ids = dict.fromkeys(("name", "cohort_id", "tokens_id", "annotations_id"), name)
        sizes = {
            "labels": ["label"] * labels,
            "test_documents": test,
            "regression_id": regression_id(name, space.notes),
        }
        plan.manifest.tasks[name] = TaskEntry.model_validate(shared | ids | sizes)
        plan.tokens[name] = {"train": train * tokens, "validation": test * tokens, "test": test * tokens}
    layout = {"variables": ["variable"] * 37, "groups": {str(group): ["variable"] for group in range(16)}}
    names = {"name": "sepsis", "series_id": "sepsis", "outcome": None}
    plan.manifest.series["sepsis"] = SeriesEntry.model_validate(shared | SEPSIS | layout | names)
    extend_plan(plan)
    return plan


if __name__ == "__main__":
    lines = estimates(plan_at_published_sizes(), None)
    total, audits = sum(line.seconds for line in lines) / 3600, sum(line.cost.audit_seconds for line in lines) / 3600
    # A trial runs on one worker, and the challenges wait for the models. Audits divide into shards.
    first, later = (
        max(line.cost.training_seconds for line in lines if (line.trial_id == LATER) == derived) / 3600
        for derived in (False, True)
    )
    print(f"{len(lines)} trials: {total:,.0f} core-hours, of which audits are {audits:,.0f}.")
    print(f"The longest trial takes {first:.1f} hours, and the longest challenge {later:.1f}.")
    print(f"Disk: {sum(line.cost.disk for line in lines) / 1e9:.0f} GB.")
    for workers in (1, 8, 64):
        print(f"{workers} one-core workers: at best {max(total / workers, first + later):,.0f} hours.")
