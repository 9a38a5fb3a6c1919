"""Warnings that are known only once a task's parts are stored."""

from raysweep.errors import counted
from raysweep.store.manifest import TaskEntry
from raysweep.store.parts import Store

_FEW_POSITIVES = 30


def task_warnings(store: Store, task: TaskEntry) -> list[str]:
    found = []
    positives = store.record("cohort", task.cohort_id)["splits"]["test"]["positives"]
    if few := sum(count < _FEW_POSITIVES for count in positives):
        found.append(
            f"The test set has only {counted(positives[0], 'positive example')}, so its scores are uncertain."
            if len(positives) == 1
            else f"Of the {len(positives)} labels, {few} have under {_FEW_POSITIVES} positives in the test set."
        )
    if store.has("tokens", task.tokens_id):
        tokens = store.record("tokens", task.tokens_id)
        if tokens["cut_documents"]:
            cut = counted(tokens["cut_documents"], "document")
            found.append(f"{cut} kept only the last {tokens['max_tokens']:,} tokens (notes.max_tokens).")
    if task.vectors_id and store.has("vectors", task.vectors_id):
        vectors = store.record("vectors", task.vectors_id)
        if vectors["found"] < vectors["words"]:
            share = vectors["found"] / vectors["words"]
            found.append(f"The vectors hold {share:.1%} of the {vectors['words']:,} words; the rest start at random.")
    return found
