"""One sweep's stored results, as data frames."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep.store.manifest import Manifest
from raysweep.store.notices import task_warnings
from raysweep.store.parts import Store
from raysweep.store.schemas import CHALLENGES, CONTROLS, INSTANCES, TRIALS, VERDICTS
from raysweep.store.searches import chosen, read_candidates
from raysweep.store.shards import missing_shards
from raysweep.store.tables import challenge_row, instances, status, temporal_row, trial_row

MODEL = ["task", "encoder", "attention", "config_id"]
"""What rows must share to be averaged."""

OVERALL = "Overall"


@dataclass(frozen=True)
class Results:
    store: Store
    manifest: Manifest
    trials: pd.DataFrame
    instances: pd.DataFrame
    """With `predicted`: the predicted class, or `Overall` where there are several labels."""
    temporal: pd.DataFrame
    """The controls too."""
    challenges: pd.DataFrame
    verdicts: pd.DataFrame

    def warnings(self) -> list[str]:
        found = [f"{name} was skipped. {reason}" for name, reason in self.manifest.skipped.items()]
        found += [f"{task.name}: {warning}" for task in self.manifest.all_tasks for warning in task.warnings]
        for task in self.manifest.tasks.values():
            found += [f"{task.name}: {warning}" for warning in task_warnings(self.store, task)]
        unfinished, trials = 0, self.manifest.trials
        for trial in trials:
            outcome = status(self.store, trial.trial_id)
            if outcome["error"]:
                found.append(f"{trial.title} failed ({outcome['error']}).")
            else:
                unfinished += outcome["status"] != "done" or bool(missing_shards(self.store, trial))
        if unfinished:
            found.append(
                f"Training or audits are unfinished for {unfinished} of the {len(trials)} trials. "
                "Run the same raysweep.tune command again to finish them."
            )
        elif not self.manifest.verdicts and any(trial.is_judged for trial in self.manifest.classifiers):
            found.append("The sweep has given no verdicts. If it was stopped, run its raysweep.tune command again.")
        for search in self.manifest.searches:
            if not chosen(search, read_candidates(self.store, search)):
                found.append(f"{search.title} has chosen no model: it is unfinished, or every candidate diverged.")
        return found


def load_results(store: Store, manifest: Manifest) -> Results:
    rows = [trial_row(store, manifest.tasks[trial.task], trial) for trial in manifest.classifiers]
    tables = [
        instances(store, manifest.tasks[trial.task], trial)
        for trial, row in zip(manifest.classifiers, rows, strict=True)
        if row["status"] == "done"
    ]
    documents = pa.concat_tables([INSTANCES.empty_table(), *tables]).to_pandas()
    documents["predicted"] = pd.Series(map(_predicted_class, documents["predictions"]), dtype="str")
    folds = [temporal_row(store, manifest.series[trial.task], trial) for trial in manifest.autoencoders]
    challenges = [challenge_row(store, manifest.tasks[trial.task], trial) for trial in manifest.challenges]
    verdicts = [store.table("verdict", verdict_id, "rows") for verdict_id in manifest.verdicts.values()]
    return Results(
        store,
        manifest,
        trials=pa.Table.from_pylist(rows, TRIALS).to_pandas(),
        instances=documents,
        temporal=pa.Table.from_pylist(folds, CONTROLS).to_pandas(),
        challenges=pa.Table.from_pylist(challenges, CHALLENGES).to_pandas(),
        verdicts=pa.concat_tables([VERDICTS.empty_table(), *verdicts], promote_options="default").to_pandas(),
    )


def _predicted_class(probabilities: np.ndarray) -> str:
    return OVERALL if len(probabilities) > 1 else "Positive" if probabilities[0] >= 0.5 else "Negative"
