"""Settings and sizes that would leave a question open whatever the model, said before anything is trained."""

import numpy as np

from raysweep.audit.sampling import sampled_labels
from raysweep.data.examples import Examples
from raysweep.errors import counted
from raysweep.space.schema import Audit
from raysweep.verdict.terms import LEAST_PATIENTS


def dead_ends(cohort: Examples, audit: Audit, seeds: int, section: str, training: np.ndarray) -> list[str]:
    if "erasure" not in audit.analyses:
        return []
    found, enough, test = [], 2 * LEAST_PATIENTS, cohort.rows("test")
    needs = f"A verdict or a recommendation needs {LEAST_PATIENTS} patients in each predicted class that is judged"
    if (patients := cohort.examples["group_id"].iloc[test].nunique()) < enough:
        found.append(f"{needs}, and there are only {counted(patients, 'test patient')} in all. Expect “undecided”.")
    elif audit.sample < enough:
        found.append(
            f"{needs}, and audit.sample: {audit.sample} draws about {audit.sample // 2} of each. Expect “undecided” "
            f"and “show nothing”, or set it to at least {enough}; {Audit().sample} is usual."
        )
    if seeds == 2:
        found.append(
            "With two seeds, `stable` cannot be decided and the other verdicts seldom are. "
            f"Use three ({section}.seeds). What to show is decided for each seed alone."
        )
    chosen = sampled_labels(cohort.labels.to_numpy(), training, audit.sample_labels)
    if others := cohort.labels.shape[1] - len(chosen):
        names = ", ".join(cohort.labels.columns[chosen])
        found.append(
            f"Of {cohort.labels.shape[1]} labels, explanations are judged for {names}, "
            f"and not for the other {others}. To judge them all, add --set audit.sample_labels=all."
        )
    return found
