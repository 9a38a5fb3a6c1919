"""What each search tried and chose. Every figure here is on validation data."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from raysweep.report.exhibits.base import BLUE, GREY, Picture, Table, number, table, task_name
from raysweep.results.names import model_name, settings_in_words
from raysweep.results.stored import SweepResults


def search_exhibits(results: SweepResults) -> Iterator[Table | Picture]:
    candidates = results.searches
    classifiers, autoencoders = candidates[candidates["prior"].isna()], candidates[candidates["prior"].notna()]
    if classifiers["chosen"].any():
        yield _winners(classifiers)
    if autoencoders["chosen"].any():
        yield _fronts(autoencoders)
    finished = autoencoders[autoencoders.groupby("search_id")["chosen"].transform("any")].query("status == 'done'")
    for place, (task, members) in enumerate(finished.groupby("task", sort=False), start=1):
        yield Picture(
            name=f"search_front{place}",
            title=f"Reconstruction against description length: {task}",
            caption="Each point is a candidate, on the first fold's validation patients. Lower is better on both axes.",
            synthetic=members["synthetic"].any(),
            draw=partial(_front, members),
        )


def _values(row: Any) -> str:
    return settings_in_words(json.loads(row.values))


def _winners(candidates: pd.DataFrame) -> Table:
    totals = candidates.groupby("search_id").agg(
        candidates=("number", "size"), epochs_run=("epochs", "sum"), epochs_unstopped=("max_epochs", "sum")
    )
    totals["default_validation_roc_auc"] = candidates.query("number == 0").set_index("search_id")["validation_roc_auc"]
    kept = ["search_id", "task", "synthetic", "encoder", "attention", "values", "validation_roc_auc"]
    return table(
        "search_winners",
        "What each search chose",
        "Validation ROC AUC under one seed. The best of many candidates flatters itself, so quote the test scores "
        "instead.",
        candidates.loc[candidates["chosen"], kept].join(totals, on="search_id"),
        {
            "Task": task_name,
            "Model": lambda row: model_name(row.encoder, row.attention),
            "Settings": _values,
            "ROC AUC": lambda row: number(row.validation_roc_auc, 3),
            "Without a search": lambda row: number(row.default_validation_roc_auc, 3),
            "Candidates": lambda row: row.candidates,
            "Epochs": lambda row: f"{row.epochs_run:,} of {row.epochs_unstopped:,}",
        },
    )


def _fronts(candidates: pd.DataFrame) -> Table:
    losses = ["validation_reconstruction", "validation_description_length"]
    front = candidates.loc[candidates["chosen"], ["search_id", "task", "synthetic", "prior", "values", *losses]]
    return table(
        "search_fronts",
        "The front of reconstruction against description length",
        "The candidates that no other beats on both, on the first fold's validation patients. Reconstruction error is "
        "the mean squared error of the standardised variables.",
        front.sort_values(["task", *losses]),
        {
            "Task": task_name,
            "Settings": _values,
            "Reconstruction error": lambda row: number(row.validation_reconstruction, 3),
            "Description length": lambda row: number(row.validation_description_length, 3),
        },
    )


def _front(candidates: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes, ordered = figure.subplots(), candidates.sort_values("validation_description_length")
    for on_front, label, style in ((True, "On the front", "o-"), (False, "Beaten on both", "x")):
        members = ordered[ordered["chosen"] == on_front]
        if len(members):
            points = members["validation_description_length"], members["validation_reconstruction"]
            axes.plot(*points, style, color=BLUE if on_front else GREY, markersize=4, label=label)
    axes.set(xlabel="Description length", ylabel="Reconstruction error")
    figure.legend(loc="outside lower center", ncols=2)
    return figure
