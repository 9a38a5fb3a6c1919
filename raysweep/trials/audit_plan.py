"""Which analyses a classifier gets, and their ids."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from raysweep.audit import calibration
from raysweep.audit.analyses import ANALYSES
from raysweep.store.entries import AnalysisEntry, TaskEntry
from raysweep.store.ids import chained_id

if TYPE_CHECKING:
    from raysweep.trials.classifier import ClassifierTrial


def analyses_of(
    trial: "ClassifierTrial", task: TaskEntry, audit: Mapping[str, Any]
) -> Iterator[tuple[str, AnalysisEntry]]:
    able, labels = trial.capabilities, len(task.labels)
    present = {"evidence": task.has_evidence, "explanations": task.explanations}
    offered: dict[str, Any] = {name: {"annotations": task.annotations_id} for name in present if present[name]}
    offered["calibration"] = {"calibration": calibration.REVISION, "threshold": task.threshold}
    if task.trains_on_words and trial.attention != "logodds":
        offered["word_scores"] = {"regression": task.regression_id}
    for name, analysis in ANALYSES.items():
        asked = analysis.asked(audit, able, labels) if analysis.asked else name in audit["analyses"]
        fits = analysis.needs in able and (analysis.per_label or not trial.per_label)
        chosen = analysis.chosen(audit, costly=trial.costly_gradients)
        chosen |= trial.budget(audit) if "sample" in chosen else {}
        worthwhile = trial.is_judged or (analysis.on_baselines and "sampled" not in chosen)
        if asked and fits and worthwhile and analysis.reads in (None, *offered):
            inputs = analysis.reads or "", *analysis.uses, *["calibration"] * ("sample_labels" in chosen)
            identity = chosen | analysis.identity(able) | dict(ChainMap(*(offered.get(one, {}) for one in inputs)))
            analysis_id = chained_id(name, analysis.revision, trial.trial_id, identity)
            sizes = {"shard_size": trial.documents_per_shard, "documents": task.test_documents}
            yield name, AnalysisEntry(analysis_id=analysis_id, settings=chosen, **sizes)
