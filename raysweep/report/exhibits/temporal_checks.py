"""Beside paper B's results: its own table 1, the permutation test of each prior, and one patient's embedding."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from raysweep.literature import EMBEDDING_COHORT, EMBEDDING_R2
from raysweep.report.exhibits import cells
from raysweep.report.exhibits.base import BLUE, GREEN, ORANGE, Picture, Table, panels, table
from raysweep.results.stored import SweepResults
from raysweep.store.entries import SeriesEntry

_MEASURES = {"reconstruction_r2": "Reconstruction R²", "observer_r2": "Observer R²"}
_COLUMNS = {strength: f"lambda_{strength}" for strength in EMBEDDING_R2["observer_r2"]}
_LEVEL = 0.05
_FOR_THE_PRIOR = {
    "coherence": "Variables in the prior's groups move together more than those in shuffled groups do.",
    "reconstruction": "The prior's groups rebuild the data better than shuffled groups do.",
}
_NO_EVIDENCE = {
    "coherence": "There is no evidence that the prior's groups move together more than shuffled ones.",
    "reconstruction": "There is no evidence that the prior's groups rebuild the data better than shuffled ones.",
}
_TOO_FEW = "The test cannot tell: there are too few ways to deal these variables into groups of these sizes."
_PATIENTS, _LEAST_SHARE, _CLIP = 3, 0.05, 5
_LOOKS = ((BLUE, "o"), (ORANGE, "s"), (GREEN, "^"))


def published_tables(done: pd.DataFrame) -> Iterator[Table]:
    """`done` has a row for each finished fold."""
    aware = done[(done["prior"] == "aware") & done["lambda"].isin(_COLUMNS)]
    if aware.empty:
        return
    rows: list[dict[Any, Any]] = []
    for measure, published in EMBEDDING_R2.items():
        rows.append({"measure": measure, "source": "paper B", "task": None, "synthetic": False, **published})
        for (task, synthetic), folds in aware.groupby(["task", "synthetic"], sort=False):
            means = folds.groupby("lambda")[measure].mean().to_dict()
            rows.append({"measure": measure, "source": "this sweep", "task": task, "synthetic": synthetic, **means})
    yield Table(
        "temporal_published",
        "Beside the embedding paper's own results, which are of other data",
        f"Its rows are copied from the paper, and are of {EMBEDDING_COHORT}. It does not say how its variables were "
        "scaled or its R² averaged, and this sweep's cohort and prior are not the paper's. So compare the trend over "
        "λ, and not the level. This sweep's rows are means over folds under its prior.",
        # A mark on the whole table would fall on the paper's figures too, so each row has its own.
        synthetic=False,
        frame=pd.DataFrame(rows).rename(columns=_COLUMNS),
        shown={"Measure": lambda row: _MEASURES[row["measure"]], "Source": _source}
        | {f"λ = {strength}": cells.number(column, 3) for strength, column in _COLUMNS.items()},
    )


def _source(row: cells.Row) -> str:
    return "As published (other data)" if pd.isna(row["task"]) else f"This sweep: {cells.task(row)}"


def prior_test_tables(results: SweepResults) -> Iterator[Table]:
    frame = results.table("prior_tests")
    if frame.empty:
        return
    frame["finding"] = [finding(row) for row in frame.itertuples()]
    frame["is_better"] = frame["finding"].isin(_FOR_THE_PRIOR.values())
    yield table(
        "temporal_prior_test",
        "Is the prior better than arbitrary groups?",
        "No network is involved. Each group is reduced to its first principal component, fitted on training patients "
        "and scored on held-out ones. Coherence is the share of the groups' variance that lies along their own "
        "components. Reconstruction is the share of all variables' variance that a linear regression on the components "
        "recovers. A shuffle deals the variables into groups of the same sizes, and is the same in every fold. Scores "
        "are means over folds, and p is the share of deals, the prior among them, that score at least as well as it. "
        f"A finding needs p ≤ {_LEVEL}, with no correction for there being two measures.",
        frame,
        {
            "Task": cells.task,
            "Measure": lambda row: row["measure"].capitalize(),
            "Prior": cells.number("prior_score", 3),
            "Shuffled, mean ± SD": cells.spread("shuffled_mean", "shuffled_sd", 3),
            "Shuffles": cells.count("shuffles"),
            "p": cells.number("p_value", 3),
            "Finding": cells.text("finding"),
        },
    )


def finding(row: Any) -> str:
    if row.least_p_value > _LEVEL:
        return _TOO_FEW
    return _FOR_THE_PRIOR[row.measure] if row.p_value <= _LEVEL else _NO_EVIDENCE[row.measure]


def leading_folds(results: SweepResults, task: str) -> pd.DataFrame:
    """The finished folds at the smallest λ above 0, under the prior if there is one. No result bears on the choice."""
    folds = results.embeddings[results.embeddings["task"] == task].assign(free=lambda rows: rows["lambda"] == 0)
    folds = folds.sort_values(["free", "prior", "lambda", "fold"], ascending=[True, False, True, True])
    return folds[folds["config_id"].isin(folds["config_id"][:1])]


def patient_figures(results: SweepResults) -> Iterator[Picture]:
    for place, series in enumerate(results.manifest.series.values(), start=1):
        if (folds := leading_folds(results, series.name)).empty:
            continue
        trial, prior, strength = folds.iloc[0][["trial_id", "prior", "lambda"]]
        shares = pd.DataFrame(results.store.arrays("trial", trial, "maps")["q"], columns=series.variables)
        for patient, (embedding, measured) in enumerate(_patients(results, series, trial), start=1):
            yield Picture(
                f"temporal{place}_patient{patient}",
                f"One patient's embedding: {series.name}, patient {patient}",
                f"A seeded draw from the held-out patients of the {prior} model at λ = {strength:g}. The black line is "
                "a dimension. Points are the patient's measurements of the variables that lead its explanation, whose "
                "mean shares are in the legend. Both are in standard deviations from the mean, and a dimension's sign "
                "is arbitrary.",
                series.synthetic,
                draw=partial(_draw_patient, embedding, measured, shares),
            )


def _patients(results: SweepResults, series: SeriesEntry, trial: str) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Each one's embedding and measurements, standardised and by hour from 0."""
    store = results.store
    rows, scaling = store.table("trial", trial, "embeddings").to_pandas(), store.arrays("trial", trial, "scaling")
    dimensions = rows[store.record("trial", trial)["names"]]
    dimensions = (dimensions - dimensions.mean()) / dimensions.std(ddof=0).replace(0, 1)
    stays = store.arrays("series", series.series_id, "stays")
    everyone = store.table("series", series.series_id, "patients")["patient_id"].to_pylist()
    held_out = np.random.default_rng(results.manifest.space["audit"]["seed"]).permutation(rows["patient_id"].unique())
    for patient in held_out[:_PATIENTS]:
        start, stop = stays["bounds"][everyone.index(patient) :][:2]
        values = (stays["values"][start:stop] - scaling["mean"]) / np.where(scaling["sd"] > 0, scaling["sd"], np.nan)
        measured = pd.DataFrame(values.clip(-_CLIP, _CLIP).round(1), columns=series.variables)
        yield dimensions[rows["patient_id"] == patient].reset_index(drop=True), measured


def _draw_patient(embedding: pd.DataFrame, measured: pd.DataFrame, shares: pd.DataFrame) -> Figure:
    figure, grid = panels(embedding.shape[1], 4, (2.45, 1.75))
    for axes, name, (_, by_variable) in zip(grid, embedding, shares.iterrows(), strict=True):
        axes.plot(embedding[name], ".-" if len(embedding) == 1 else "-", color="black", linewidth=1.2)
        leading, lines, labels = by_variable.nlargest(len(_LOOKS)), [], []
        for (variable, share), (colour, marker) in zip(leading.items(), _LOOKS, strict=False):
            if share >= min(_LEAST_SHARE, leading.max()):
                lines += axes.plot(measured[variable], marker, color=colour, markersize=2.5)
                labels.append(f"{variable}, {share:.0%}{'' if measured[variable].notna().any() else ', not measured'}")
        low, high = min(axes.get_ylim()[0], -1.5), max(axes.get_ylim()[1], 1.5)
        axes.set(ylim=(low, high + 0.2 * len(lines) * (high - low)), xlim=(-1, len(embedding)))
        axes.locator_params(nbins=3, integer=True)
        axes.set_title(name.replace("_", " "), fontweight="bold")
        axes.legend(lines, labels, loc="upper left", fontsize=7, borderpad=0, labelspacing=0.1, handletextpad=0.1)
    figure.supxlabel("Hours from the start of the record", fontsize=9)
    figure.supylabel("Standard deviations from the mean", fontsize=9)
    return figure
