"""What a shard's analyses need besides the model and the documents."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from raysweep.audit.analyses import ANALYSES
from raysweep.audit.documents import Extras
from raysweep.audit.sampling import draw_donor, plain_sample, sample_weights, sampled_labels
from raysweep.models.capabilities import Model
from raysweep.trials.classifier import ClassifierTrial
from raysweep.trials.context import Context
from raysweep.units.corpus import Corpus

Settings = Mapping[str, Any]


def extras_for(
    trial: ClassifierTrial, model: Model, context: Context, requests: Mapping[str, Settings], span: range
) -> Extras:
    task = context.tasks[trial.task]
    patients = np.unique(
        context.store.table("cohort", task.cohort_id, "test")["group_id"].to_pylist(), return_inverse=True
    )[1]
    found = dict(context.fetch(trial.spans_key(task)))
    found["calibration"] = calibration = trial.calibration(context, model)
    spans, positive = found.pop("explanations", None), calibration.positive
    words = context.fetch(task.tokens_id)
    requests = _within_budget(trial, context, requests, words, positive, spans)
    if any(ANALYSES[name].reads == "word_scores" for name in requests):
        found["word_scores"] = trial.word_scores(context)
    if spans is not None and (settings := requests.get("explanations")):
        found["explanations"] = _drawn(spans, span, positive, settings, None)[:, :6]
    if settings := next((settings for settings in requests.values() if "sample_labels" in settings), None):
        corpus, seed = trial.corpus(context), settings["seed"]
        labels = sampled_labels(words.labels, words.rows("train"), settings["sample_labels"])
        found["sample"] = sample_weights(positive, labels, settings["sample"], seed)
        donors, test = {place: draw_donor(patients, place, seed) for place in span}, corpus.rows("test")
        found["donors"] = {
            place: model.donated(corpus.document(test[place]), corpus.document(test[one]))
            for place, one in donors.items()
            if one is not None
        }
        if spans is not None:
            found["supplied"] = _drawn(spans, span, positive, settings, labels)
    return Extras(**found)


def _within_budget(
    trial: ClassifierTrial,
    context: Context,
    requests: Mapping[str, Settings],
    words: Corpus,
    positive: np.ndarray,
    spans: Any,
) -> dict[str, Settings]:
    """With the samples that the trial can afford. Every shard works out the same."""
    erasure, everyone = trial.analyses.get("erasure"), range(len(positive))

    def drawn(size: int) -> np.ndarray:
        chosen, draws = np.zeros(positive.shape, bool), []
        if erasure:
            labels = sampled_labels(words.labels, words.rows("train"), erasure.settings["sample_labels"])
            chosen, draws = sample_weights(positive, labels, size, erasure.settings["seed"]) > 0, [labels]
        for draw in () if spans is None else (*draws, None):
            seed = next(one.settings["seed"] for one in trial.analyses.values() if "sample" in one.settings)
            chosen[*_drawn(spans, everyone, positive, {"sample": size, "seed": seed}, draw)[:, :2].astype(int).T] = True
        return chosen.sum(axis=1)

    return {
        name: {**settings, "sample": trial.affordable(context, settings, drawn)} if "sample" in settings else settings
        for name, settings in requests.items()
    }


def _drawn(spans: np.ndarray, span: range, positive: np.ndarray, settings: Settings, labels: np.ndarray | None) -> Any:
    """Rows of `Extras.supplied`. Each explanation has a sample of the documents that it covers.

    For the leaderboard's `labels` that is drawn by class, so one that covers them all has the other methods' sample.
    """
    kept, draw = [np.empty((0, 8))], (settings["sample"], settings["seed"])
    for number in np.unique(spans[:, 4]):
        its, covered = spans[spans[:, 4] == number], np.zeros(positive.shape, bool)
        documents, its_labels = its[:, :2].astype(int).T
        covered[documents, its_labels] = True
        weights = plain_sample(covered, *draw) if labels is None else sample_weights(positive, labels, *draw, covered)
        weights = weights[documents, its_labels] * np.isin(documents, span)
        kept.append(np.column_stack([its, weights, np.full(len(its), (its[:, 5] < 0).any())])[weights > 0])
    return np.concatenate(kept)
