"""What every trial of a task needs, made once and stored."""

from raysweep._util.log import log
from raysweep.data.text.parts import load_corpus, store_tokens, store_units, store_vectors
from raysweep.data.text.token_cache import Mapper, TokenCache
from raysweep.errors import counted
from raysweep.store.parts import Store
from raysweep.trials.context import Plan


def prepare_inputs(plan: Plan, store: Store, mapper: Mapper) -> None:
    tasks = [plan.manifest.task(name) for name in plan.cohorts]
    unread = [task for task in tasks if not store.has("tokens", task.tokens_id)]
    uncut = {
        model.pieces_id: (task, model)
        for task in tasks
        for model in task.imported.values()
        if not store.has("pieces", model.pieces_id)
    }
    if unread or uncut:
        log.info("Tokenising.")
        cohorts = (plan.cohorts[task.name] for task in (*unread, *(task for task, _ in uncut.values())))
        count = TokenCache(store.files, plan.space.notes.tokens).fill(cohorts, mapper)
        log.info(f"Tokenised {counted(count, 'new note')}.")
    for task in unread:
        store_tokens(store, task, plan.cohorts[task.name], plan.space.notes)
    for pieces_id, (task, model) in uncut.items():
        words, imported = load_corpus(store, task.tokens_id), plan.imported[task.name, model.model_id]
        store_units(store, pieces_id, imported, plan.cohorts[task.name], words)
    if plan.vectors:
        store_vectors(store, tasks, plan.vectors)
