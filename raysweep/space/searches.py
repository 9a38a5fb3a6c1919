"""A space's searches and their candidates, with stable ids."""

from collections.abc import Iterator
from typing import Any

from raysweep.space.autoencoders import autoencoder, autoencoder_settings
from raysweep.space.classifiers import classifier, grid
from raysweep.space.ranges import Search
from raysweep.space.schema import SEARCHED_NOTES, SEARCHED_TEMPORAL, Space, Temporal
from raysweep.store.entries import (
    AutoencoderEntry,
    CandidateEntry,
    ClassifierEntry,
    SearchEntry,
    SeriesEntry,
    TaskEntry,
)
from raysweep.store.ids import chained_id

_REVISION = 1
_DEFAULT_LAMBDA = 1.0


def classifier_searches(task: TaskEntry, space: Space) -> Iterator[SearchEntry]:
    """One for each encoder and attention type on which a searched key has a bearing."""
    if (search := space.notes.search) is None or not task.trains:
        return
    distributions = search.distributions(SEARCHED_NOTES)
    for encoder, attention, settings in grid(space.notes):
        if ranges := {key: values for key, values in distributions.items() if key in settings}:
            default = classifier(task, encoder, attention, min(space.notes.seeds), settings, space.audit)
            yield _search(default.model_copy(update={"analyses": {}}), ranges, search)


def autoencoder_searches(series: SeriesEntry, temporal: Temporal) -> Iterator[SearchEntry]:
    if temporal.search:
        prior = "aware" if series.groups else "agnostic"
        default = autoencoder(series, prior, _DEFAULT_LAMBDA, 0, autoencoder_settings(series, temporal, prior))
        yield _search(default, temporal.search.distributions(SEARCHED_TEMPORAL), temporal.search)


def _search(default: ClassifierEntry | AutoencoderEntry, ranges: dict[str, Any], search: Search) -> SearchEntry:
    # The number of trials is no part of the id, so that a search can be lengthened.
    method = search.model_dump(exclude={"trials", "parallel", "ranges"}) | {"ranges": ranges}
    search_id = chained_id("search", _REVISION, default.trial_id, method)
    return SearchEntry(search_id=search_id, default=default, trials=search.trials, parallel=search.parallel, **method)


def candidate(search: SearchEntry, number: int, values: dict[str, Any]) -> CandidateEntry:
    settings = search.default.settings | values
    changes = {"settings": settings} | ({"strength": settings.pop("lambda")} if "lambda" in settings else {})
    return CandidateEntry(
        trial_id=chained_id("candidate", 1, search.search_id, {"number": number, "values": values}),
        search_id=search.search_id,
        number=number,
        values=values,
        model=search.default.model_copy(update=changes),
    )
