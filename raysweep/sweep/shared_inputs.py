"""What every trial of a task needs: made once, stored, and put in Ray's object store."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import ray

from raysweep._cli.terminal import say, warn
from raysweep.data.hourly.series import load_stays
from raysweep.data.text.parts import load_corpus, load_spans, store_tokens, store_vectors
from raysweep.data.text.pieces import load_pieces, store_pieces
from raysweep.data.text.token_cache import TokenCache
from raysweep.errors import StorageError, counted
from raysweep.models.memory import TokenCap
from raysweep.models.pretrained.frozen import encode_pack
from raysweep.store.parts import Store
from raysweep.store.shards import is_complete
from raysweep.sweep.cluster_map import cluster_map
from raysweep.sweep.frozen_states import Pack, make_room
from raysweep.sweep.plan import Plan
from raysweep.sweep.process import prepare_process
from raysweep.sweep.worker import Context, spans_key

_PACKS_PER_CALL = 32


def prepare_inputs(plan: Plan, store: Store) -> None:
    tasks = plan.manifest.tasks.values()
    unread = [task for task in tasks if not store.has("tokens", task.tokens_id)]
    uncut = {
        model.pieces_id: (task, model)
        for task in tasks
        for model in task.imported.values()
        if not store.has("pieces", model.pieces_id)
    }
    if unread or uncut:
        say("Tokenising.")
        cohorts = (plan.cohorts[task.name] for task in (*unread, *(task for task, _ in uncut.values())))
        say(f"Tokenised {counted(TokenCache(store.files).fill(cohorts, cluster_map), 'new note')}.")
    for task in unread:
        store_tokens(store, task, plan.cohorts[task.name], plan.space.notes)
    for pieces_id, (task, model) in uncut.items():
        words = load_corpus(store, task.tokens_id)
        store_pieces(store, pieces_id, plan.imported[task.name, model.model_id], plan.cohorts[task.name], words)
    if plan.vectors:
        store_vectors(store, list(tasks), plan.vectors)


def share_inputs(plan: Plan, store: Store) -> Callable[[str], Any]:
    """A workplace's `fetch`. Every node takes each input from the object store once."""
    shared: dict[str, Any] = {}
    for task in plan.manifest.tasks.values():
        shared[task.tokens_id] = ray.put(load_corpus(store, task.tokens_id))
        if task.vectors_id:
            shared[task.vectors_id] = ray.put(store.arrays("vectors", task.vectors_id, "vectors")["vectors"])
        for model in (None, *task.imported.values()):
            shared[spans_key(task, model)] = ray.put(load_spans(store, task, model))
        for model in task.imported.values():
            shared[model.pieces_id] = ray.put(load_pieces(store, model.pieces_id))
            if model.model_id not in shared:
                shared[model.model_id] = ray.put(plan.imported[task.name, model.model_id].for_workers)
    for series in plan.manifest.series.values():
        shared[series.series_id] = ray.put(load_stays(store, series.series_id))
    return partial(_fetch, shared)


def _fetch(shared: dict[str, ray.ObjectRef], part: str) -> Any:
    return ray.get(shared[part])


def cache_frozen_states(plan: Plan, store: Store, place: Context, gpus: float) -> None:
    manifest, limit = plan.manifest, plan.space.resources.state_cache_gb
    waiting: list[Any] = [search.default for search in manifest.searches if search.of_classifiers]
    waiting += [trial for trial in manifest.classifiers if trial.imported and not is_complete(store, trial)]
    models = {
        (model.model_id, model.pieces_id): model for trial in waiting if (model := trial.imported) and model.frozen
    }
    if not models:
        return
    missing, left_out = make_room(store.files, ((m, place.fetch(m.pieces_id)) for m in models.values()), limit * 1e9)
    if left_out:
        warn(
            f"{counted(left_out, 'pack')} of frozen states will not fit in {limit:g} GB (resources.state_cache_gb), "
            "so every epoch encodes them again. The results are the same."
        )
    if not missing:
        return
    say(f"Encoding {counted(sum(len(pack.rows) for pack in missing), 'document')} with the frozen transformer.")
    calls = min(len(missing), max(int(ray.cluster_resources().get("CPU", 1)), len(missing) // _PACKS_PER_CALL))
    remote = ray.remote(num_cpus=1, num_gpus=gpus, max_calls=1)(_encode)
    try:
        ray.get([remote.remote(missing[first::calls], place, gpus > 0) for first in range(calls)])
    except ray.exceptions.RayError as error:
        if isinstance(cause := getattr(error, "cause", error), StorageError):
            raise cause from None
        warn(f"Not every frozen state could be cached ({type(cause).__name__}), so the trials will encode the rest.")


def _encode(packs: list[Pack], place: Context, use_gpu: bool) -> None:
    device, cap = prepare_process(1, use_gpu), TokenCap(place.token_cap)
    for pack in packs:
        encoder, corpus = place.transformer(pack.model).to(device), place.fetch(pack.model.pieces_id).corpus
        states: np.ndarray = cap.run(partial(encode_pack, encoder, corpus, pack.rows))
        pack.write(place.store.files, states)
