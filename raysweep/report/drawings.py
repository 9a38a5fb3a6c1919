"""One example as the viewer draws it, by its form: a note, values over time, or an output beside its source."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from raysweep.cards.card import Card
from raysweep.jobs.statements import StatementAudit
from raysweep.report.privacy import MOST_WORDS, Value, exactly, in_bands, worded
from raysweep.results.cases import EVIDENCE, Case, View
from raysweep.results.models import HeldOut
from raysweep.results.notes import notes_among, test_notes
from raysweep.results.statements import counted_in, in_words
from raysweep.results.stored import SweepResults
from raysweep.store.entries import TaskEntry
from raysweep.units import FORMS

Drawn = tuple[dict[str, Any], Callable[[View], dict[str, Any]]]
"""The example, and how to lay a view over it."""
# Coarse, so that a hidden word cannot be told by its exact score. The middle one is 0.
_LEVELS = np.arange(ord("@"), ord("@") + 63, dtype=np.uint8)
_MOST_PASSAGES = 3


def for_task(results: SweepResults, task: TaskEntry, test: HeldOut, show_text: bool) -> Callable[[Case], Drawn]:
    return (
        _of_notes(results, task, show_text) if FORMS[task.form].is_text else _of_grids(results, task, test, show_text)
    )


def _shaded(view: View, scores: np.ndarray, most: int) -> dict[str, Any]:
    """Its `top` is by the exact scores, and leaves out those that tie for last. Evidence stands or falls together."""
    sizes, steps = np.abs(scores), np.rint(scores / (np.abs(scores).max() or 1) * (len(_LEVELS) // 2)).astype(int)
    top = [unit for unit in np.argsort(-sizes, kind="stable")[:most].tolist() if sizes[unit] > sizes.min()]
    levels = _LEVELS[steps + len(_LEVELS) // 2].tobytes().decode()
    return {"levels": levels, "signed": view.shading.signed, "top": [] if view.kind == EVIDENCE else top}


def _of_notes(results: SweepResults, task: TaskEntry, show_text: bool) -> Callable[[Case], Drawn]:
    store, notes, is_counted = results.store, test_notes(results.store, task), results.manifest.knows_patients(task)
    cards: dict[str, Card] = {card.trial_id: card for card in results.checkpoints[task.name]}
    places = cache(lambda trial_id: store.table(*cards[trial_id].units_part(task), "test", ["starts", "ends"]))

    def draw(case: Case) -> Drawn:
        note, read = notes(case.position), []
        for view in case.views[:1]:
            starts, ends = (column[case.position].values.to_numpy() for column in places(view.card.trial_id).columns)
            read = [(own := note.within(starts.min(), ends.max())).start, own.stop]

        def laid_over(view: View) -> dict[str, Any]:
            scores, noun = view.shading.scores, view.card.units.noun
            if view.kind == EVIDENCE:
                firsts = np.flatnonzero(np.diff(scores, prepend=-1))
            elif view.card.units.scores_each_word:
                return _shaded(view, scores, MOST_WORDS) | {"noun": noun}
            else:
                firsts = np.unique([0, *np.searchsorted(note.starts, starts), read[1]])
                firsts = firsts[firsts < len(scores)]
            return _shaded(view, scores[firsts], _MOST_PASSAGES) | {"noun": noun, "firsts": firsts.tolist()}

        strongest, marked = [], []
        for view in case.views:
            laid = laid_over(view)
            units = [range(*pair) for pair in pairwise([*laid.get("firsts", range(len(note.words))), len(note.words)])]
            strongest.append([units[unit] for unit in laid["top"]])
            marked += [unit for unit in units if view.shading.scores[unit.start]] if view.kind == EVIDENCE else []
        return worded(note, strongest, marked, show_text, is_counted) | {"form": "note", "read": read}, laid_over

    return draw


def _of_grids(results: SweepResults, task: TaskEntry, test: HeldOut, show_text: bool) -> Callable[[Case], Drawn]:
    values = FORMS[task.form].grids(results.store, task)  # (examples, hours, variables)
    told = [exactly if show_text else in_bands(variable, test.patients) for variable in np.moveaxis(values, 2, 0)]

    def laid_over(view: View) -> dict[str, Any]:
        shaded, units = _shaded(view, view.shading.scores, MOST_WORDS), view.card.units.index(task)
        names = units[shaded["top"]].to_frame().map(lambda part: part if isinstance(part, str) else f"hour {part}")
        by = {"by": list(units.names), "noun": view.card.units.noun}
        return shaded | by | {"names": [" at ".join(parts[::-1]) for parts in names.to_numpy().tolist()]}

    def draw(case: Case) -> Drawn:
        weights = np.zeros(len(task.variables))
        for view in case.views:  # the variables that matter come first, in every view alike
            if "variable" in view.card.units.index(task).names:
                weights += (0.1 + view.shading.holds) * np.abs(view.shading.depths).reshape(-1, len(weights)).max(
                    axis=0
                )
        rows = [
            {"variable": n, "name": task.variables[n], "points": _points(told[n](values[case.position, :, n]))}
            for n in np.argsort(-weights, kind="stable").tolist()
        ]
        return {"form": "grid", "hours": values.shape[1], "rows": rows, "isRedacted": not show_text}, laid_over

    return draw


def _points(values: Iterable[Value | None]) -> list[list[Any]]:
    return [[hour, round(value.height, 2), value.text] for hour, value in enumerate(values) if value]


def of_visits(
    results: SweepResults, audit: StatementAudit, texts: pd.DataFrame, positions: Iterable[int], show_text: bool
) -> Iterator[dict[str, Any]]:
    is_counted = results.manifest.knows_patients(results.manifest.task(audit.task))
    note_of = notes_among(texts["source"] + " " + texts["output"], texts["group_id"]) if len(texts) else None
    statements = results.statements[results.statements["trial_id"] == audit.id]
    for position in map(int, positions):
        if not note_of or (own := statements[statements["document"] == position]).empty:
            continue
        source, output, rows = (
            note_of(texts["source"][position]),
            note_of(texts["output"][position]),
            own.to_dict("records"),
        )
        spans = [output.within(row["start"], row["end"]) for row in rows]
        drawn_on, cited = (
            [[*map(source.within, row[f"{kind}_starts"], row[f"{kind}_ends"])] for row in rows]
            for kind in ("source", "citation")
        )
        passages = list(dict.fromkeys(passage for its in drawn_on for passage in its))
        yield {
            "form": "visit",
            "key": position,
            "title": f"Visit {position}",
            "group": "Every statement has a source" if all(drawn_on) else "Some have none",
            "said": counted_in(own),
            "output": worded(output, [spans], [], show_text, is_counted),
            "source": worded(source, [passages], [], show_text, is_counted),
            "statements": [
                {"words": _ends([span]), "sources": _ends(its), "cited": _ends(named), "said": in_words(row)}
                for span, its, named, row in zip(spans, drawn_on, cited, rows, strict=True)
            ],
        }


def _ends(runs: Iterable[range]) -> list[list[int]]:
    return [[run.start, run.stop] for run in runs if run]
