"""A task's classifiers and their analyses, with stable ids. Raise a revision when a change alters its results."""

from collections.abc import Iterator
from typing import Any

from raysweep.audit.analyses import ANALYSES, SAMPLE_KEYS
from raysweep.space.schema import Audit, EncoderChoice, Notes, Space
from raysweep.store.entries import CUSTOM_ATTENTION, REGRESSION, AnalysisEntry, ClassifierEntry, TaskEntry
from raysweep.store.ids import chained_id

_REGRESSION_REVISION = 1
_CLASSIFIER_REVISION = 1
# An imported model costs far more a document, so its shards are smaller, to spread over more actors.
_SHARD_SIZE, _IMPORTED_SHARD_SIZE = 256, 32


def regression_id(tokens_id: str, notes: Notes) -> str:
    return chained_id("regression", _REGRESSION_REVISION, tokens_id, _regression_settings(notes))


def expand_classifiers(task: TaskEntry, space: Space) -> Iterator[ClassifierEntry]:
    """The regression, and every model whose settings wait on no search."""
    notes = space.notes
    if not task.trains:
        yield from (classifier(task, name, CUSTOM_ATTENTION, 0, {}, space.audit) for name in task.imported)
        return
    yield ClassifierEntry(
        trial_id=task.regression_id,
        config_id=task.regression_id,
        task=task.name,
        encoder=REGRESSION,
        attention="none",
        seed=0,
        settings=_regression_settings(notes),
    )
    for encoder, attention, chosen in grid(notes):
        if not (notes.search and chosen.keys() & notes.search.ranges):
            for seed in notes.seeds:
                yield classifier(task, encoder, attention, seed, chosen, space.audit)


def grid(notes: Notes) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each encoder and attention type, with its settings."""
    for encoder in notes.encoders:
        for attention in encoder.attention or notes.attention:
            yield encoder.name, attention, _settings(notes, encoder, attention)


def classifier(
    task: TaskEntry, encoder: str, attention: str, seed: int, chosen: dict[str, Any], audit: Audit
) -> ClassifierEntry:
    identity = chosen | {"encoder": encoder, "attention": attention}
    if imported := task.imported.get(encoder):
        identity |= {"encoder": imported.model_id, "pieces": imported.pieces_id}
    elif task.vectors_id:
        identity["vectors"] = task.vectors_id
    if attention == "logodds":
        identity["regression"] = task.regression_id
    config_id = chained_id("classifier", _CLASSIFIER_REVISION, task.tokens_id, identity)
    trial_id = chained_id("trial", 1, config_id, {"seed": seed})
    trial = ClassifierEntry(
        trial_id=trial_id,
        config_id=config_id,
        task=task.name,
        encoder=encoder,
        attention=attention,
        seed=seed,
        settings=chosen,
        imported=imported,
    )
    trial.analyses = {name: _analysis(name, trial, task, audit) for name in _applicable(trial, task, audit)}
    return trial


def _settings(notes: Notes, encoder: EncoderChoice, attention: str) -> dict[str, Any]:
    """The keys that bear on this model's result, and no others."""
    names = {"epochs", "batch_size", "learning_rate", "weight_decay"}
    if encoder.transformer:
        names |= set() if encoder.frozen else {"transformer_learning_rate"}
    else:
        names |= {"hidden_size"} if notes.vectors else {"hidden_size", "embedding_size"}
    if attention in ("additive", "labelwise"):
        names.add("attention_size")
    return notes.model_dump(include=names) | encoder.model_dump(include=names, exclude_none=True)


def _regression_settings(notes: Notes) -> dict[str, Any]:
    return {"penalty": notes.regression.penalty, "c": sorted(notes.regression.c)}


def _applicable(trial: ClassifierEntry, task: TaskEntry, audit: Audit) -> list[str]:
    if trial.attention == "none":
        return []
    linear = trial.imported is None or trial.imported.linear
    names = ["attention", *audit.analyses]
    if audit.adversary == "search" or ("adversary" in names and not linear):
        names.append("search")
    if audit.tight_bound and len(task.labels) > 1 and not trial.per_label:
        names.append("tight")

    def applies(name: str) -> bool:
        needs = ANALYSES[name]
        return not (
            (needs.needs_regression and (trial.attention == "logodds" or not task.trains))
            or ((needs.needs_ranking or _keeps_to_sample(name, trial, audit)) and trial.attention == "uniform")
            or (needs.needs_evidence and not task.has_evidence)
            or (needs.needs_explanations and not task.explanations)
            or (needs.needs_linear_head and not linear)
        )

    return list(filter(applies, names))


def _keeps_to_sample(name: str, trial: ClassifierEntry, audit: Audit) -> bool:
    """By default where a gradient needs a transformer."""
    by_default = trial.imported is not None and not trial.is_custom
    return ANALYSES[name].can_be_sampled and (by_default if audit.sample_gradients is None else audit.sample_gradients)


def _analysis(name: str, trial: ClassifierEntry, task: TaskEntry, audit: Audit) -> AnalysisEntry:
    analysis = ANALYSES[name]
    chosen = audit.model_dump(include={*analysis.settings, *SAMPLE_KEYS * analysis.sampled})
    if _keeps_to_sample(name, trial, audit):
        chosen |= audit.model_dump(include=set(SAMPLE_KEYS)) | {"sampled": True}
    identity = chosen | ({"regression": task.regression_id} if analysis.needs_regression else {})
    identity |= {"annotations": task.annotations_id} if analysis.needs_evidence or analysis.needs_explanations else {}
    return AnalysisEntry(
        analysis_id=chained_id(name, analysis.revision, trial.trial_id, identity),
        settings=chosen,
        shard_size=_IMPORTED_SHARD_SIZE if trial.imported else _SHARD_SIZE,
        documents=task.test_documents,
    )
