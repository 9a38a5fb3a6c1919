"""What earlier versions did not store, worked out from what they did."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from raysweep.store.codebook import Codebook, Meaning
from raysweep.store.entries import SeriesEntry, TaskEntry
from raysweep.store.parts import Store
from raysweep.units.corpus import SPLITS

Entry = TypeVar("Entry", TaskEntry, SeriesEntry)
_WARNED_OF = ("It is given capitals", "lowercase", False), ("is taken as log odds", "function_to_apply", "sigmoid")


def task_keys(stored: dict[str, Any], warnings: Sequence[str]) -> dict[str, Any]:
    """With the keys that now say what an earlier version did unasked. `warnings` are the task's."""
    if stored["source"] != "table":
        return stored
    return (
        {"strip_markup": False}
        | stored
        | {"models": [_model_keys(keys, warnings) for keys in stored.get("models", ())]}
    )


def _model_keys(stored: dict[str, Any], warnings: Sequence[str]) -> dict[str, Any]:
    if "dtype" in stored or not {"classifier", "llm"}.intersection(stored):
        return stored
    said = " ".join(warning for warning in warnings if warning.startswith(f"{stored['name']}: "))
    return stored | {"dtype": "float32"} | {key: value for words, key, value in _WARNED_OF if words in said}


def with_what_was_learnt(store: Store, task: Entry) -> Entry:
    """Version 1.1 did not keep what it learnt from a table. A time that is a whole number is taken to be the latest."""
    if isinstance(task, TaskEntry) and not task.hours:
        return task.model_copy(update={"whole_times": task.whole_times is not False})
    return task.model_copy(update={"codebook": task.codebook or _codebook(store, task)})


def _codebook(store: Store, task: TaskEntry | SeriesEntry) -> Codebook:
    """Letter case was ignored, and results were cut. No unit is known, so a value with one will be refused."""
    if isinstance(task, SeriesEntry):
        values, descriptors, static = store.arrays("series", task.series_id, "stays")["values"], [], np.empty(0)
    else:
        grid = store.arrays("grid", task.tokens_id, "grid")
        values, descriptors, static = grid["values"], task.descriptors, grid["descriptors"]
    book = Codebook.of_columns(task.variables, values, descriptors, static)
    if task.source in ("events", "meds", "physionet2012"):
        book.variables, book.descriptors = (
            [*_of_events(book.variables, values)],
            [*_of_events(book.descriptors, static)],
        )
    return book.model_copy(update={"letter_case": "ignored", "longest_result": 40})


def _of_events(meanings: Sequence[Meaning], values: np.ndarray) -> Iterator[Meaning]:
    """An input that was only ever 1 may have marked an occurrence or, if it is named VARIABLE=RESULT, a category."""
    for place, meaning in enumerate(meanings):
        yield meaning
        if meaning.kind == "truth" and np.nanmin(values[..., place]) == 1:
            yield meaning.model_copy(update={"kind": "occurrence"})
            variable, _, result = meaning.name.partition("=")
            if result:
                yield Meaning(name=meaning.name, variable=variable, kind="category", result=result)


def validation_labels(store: Store, task: TaskEntry) -> np.ndarray:
    """Version 1.1 kept a trial's validation logits without them."""
    arrays = (
        store.arrays("grid", task.tokens_id, "grid") if task.hours else store.arrays("tokens", task.tokens_id, "corpus")
    )
    return arrays["labels"][arrays["splits"] == SPLITS.index("validation")]
