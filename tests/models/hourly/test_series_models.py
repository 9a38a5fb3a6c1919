"""Classifiers of series, against plain torch and against data that is changed by hand."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from analysis.bench.retain import plain_retain
from raysweep.arrays.grid import Grid, Preparation
from raysweep.audit.analyses import ANALYSES
from raysweep.audit.documents import Extras
from raysweep.audit.methods import METHODS
from raysweep.audit.methods.base import Sample
from raysweep.audit.run import audit_documents
from raysweep.models.batch import Batch
from raysweep.models.fitting import seeded
from raysweep.models.hourly import SERIES_ATTENTION, SERIES_ENCODERS
from raysweep.models.hourly.encoders import Retain
from raysweep.models.hourly.network import SeriesNetwork
from raysweep.models.hourly.summary import fit_summary, summaries
from raysweep.models.pooled import Architecture
from tests.helpers import SETTINGS, calibration_of


def small_grid(by="hours"):
    rng = np.random.default_rng(0)
    values = np.where(rng.random((24, 6, 3)) < 0.5, rng.normal(5, 2, (24, 6, 3)), np.nan).astype(np.float32)
    return Grid.of(
        values, rng.normal(size=(24, 2)).astype(np.float32), rng.integers(2, size=(24, 2)), np.arange(24) // 8
    ).divided(by)


def small_model(encoder, attention="dot", by="hours"):
    grid = small_grid(by)
    if encoder == "summary":
        return fit_summary(grid, [1.0])[0]
    architecture = Architecture(
        encoder=encoder, attention=attention, vocabulary_size=0, labels=2, hidden_size=8, attention_size=4
    )
    with seeded(0):
        return SeriesNetwork(architecture, grid, Preparation.fit(grid)).double().requires_grad_(False)


def test_retains_states_and_gradients_equal_the_papers_in_plain_torch():
    with seeded(0):
        layer, inputs, pulls = (
            Retain(5, 4, 7).double(),
            torch.randn(3, 7, 5).double().requires_grad_(),
            torch.randn(2, 3, 7, 4),
        )
    found = []
    for encode in (Retain.forward, plain_retain):
        outputs = torch.stack(encode(layer, inputs))
        found.append([outputs, *torch.autograd.grad((outputs * pulls).sum(), [inputs, *layer.parameters()])])
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("by", ["variables", "cells"])
def test_retains_contributions_sum_to_its_logit(by):
    hourly, by_variable = small_model("retain"), small_model("retain", by=by)
    batch = Batch.from_corpus(hourly.grid, rows := np.arange(24))
    _, parts, rest = hourly.contributions(batch)
    is_median = torch.tensor(np.isnan(hourly.grid.values).cumprod(axis=1))  # such a value is no cell's
    of_no_unit = torch.einsum("ehlv,ehv->el", parts[:, :, :, 0], is_median.double()) if by == "cells" else 0
    torch.testing.assert_close(parts.sum(dim=(1, 3, 4)) + rest, hourly(batch))
    ((_, readings, _),) = by_variable.read(by_variable.grid, rows, 999)
    assert np.array([one.contributions.sum(axis=0) for one in readings]) + (rest + of_no_unit).numpy() == pytest.approx(
        hourly(batch).numpy()
    )
    assert parts.abs().sum(dim=(1, 3, 4)).min() > 0.01


@pytest.mark.parametrize("by", ["hours", "variables"])
@pytest.mark.parametrize("encoder", [*SERIES_ENCODERS, "summary"])
def test_to_remove_a_unit_is_never_to_have_measured_it(encoder, by):
    model = small_model(encoder, by=by)
    grid, units, where = model.grid, model.grid.document(3), (3, [0, 2]) if by == "hours" else (3, slice(None), [0, 2])
    swapped = np.where(np.isin(np.arange(len(units)), [0, 2]), grid.donated(units, grid.document(9)), units)
    whole, deleted, replaced = model.logits_of([units, np.delete(units, [0, 2]), swapped], 999)
    for found, filling in ((deleted, np.nan), (replaced, grid.values[9, *where[1:]])):
        values = grid.values.copy()
        values[where] = filling
        model.grid = replace(grid, values=values)
        assert found == pytest.approx(model.logits_of([units], 999)[0], abs=1e-6)
        assert np.abs(found - whole).max() > 1e-3


@pytest.mark.parametrize("encoder", [*SERIES_ENCODERS, "summary"])
def test_a_cell_is_unmeasured_or_takes_the_donors_nearest_value(encoder):
    model = small_model(encoder, by="cells")
    grid, units = model.grid, model.grid.document(3)
    hour, variable = np.argwhere(~np.isnan(grid.values[3]) & np.isnan(grid.values[9]))[0]
    is_chosen = grid.place_of(units) == 3 * hour + variable
    swapped = np.where(is_chosen, grid.donated(units, grid.document(9)), units)
    whole, deleted, replaced = model.logits_of([units, units[~is_chosen], swapped], 999)
    nearest = min(np.flatnonzero(~np.isnan(grid.values[9, :, variable])), key=lambda other: abs(other - hour))
    by_hours = small_model(encoder)
    for found, filling in ((deleted, np.nan), (replaced, grid.values[9, nearest, variable])):
        values = grid.values.copy()
        values[3, hour, variable] = filling
        by_hours.grid = replace(by_hours.grid, values=values)
        assert found == pytest.approx(by_hours.logits_of([by_hours.grid.document(3)], 999)[0], abs=1e-6)
        assert np.abs(found - whole).max() > 1e-4


@pytest.mark.parametrize("by", ["hours", "variables", "cells"])
@pytest.mark.parametrize("encoder", SERIES_ENCODERS)
def test_a_units_gradient_follows_its_value_wherever_it_is_carried(encoder, by):
    model = small_model(encoder, by=by)
    batch, (found,) = (
        Batch.of([model.grid.completed(model.grid.document(3))]),
        model.input_gradients([model.grid.document(3)], [1], 999),
    )
    inputs, descriptors = model.inputs(batch)
    states, keys = model.encoder(inputs.requires_grad_())
    pooled = (model.attention.query(keys) / 8**0.5).softmax(dim=1).transpose(1, 2) @ states
    (slope,) = torch.autograd.grad(model.head(torch.cat([pooled[:, 0], descriptors], dim=1))[0, 1], inputs)
    products, wanted = (slope * inputs.detach())[0].view(6, 2, 3), np.zeros(len(found))
    for hour, variable in np.ndindex(6, 3):
        if len(earlier := np.flatnonzero(~np.isnan(model.grid.values[3, : hour + 1, variable]))):
            cell = (~np.isnan(model.grid.values[3])).ravel()[: 3 * earlier[-1] + variable].sum()
            wanted[{"hours": earlier[-1], "variables": variable, "cells": cell}[by]] += products[
                hour, :, variable
            ].sum()
    assert found == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("attention", "by"), [*((one, "hours") for one in SERIES_ATTENTION), ("dot", "variables"), ("dot", "cells")]
)
@pytest.mark.parametrize("encoder", SERIES_ENCODERS)
def test_every_analysis_that_it_can_have_runs_and_no_neighbour_bears_on_a_score(encoder, attention, by):
    model = small_model(encoder, attention, by)
    grid, test = model.grid, model.grid.rows("test")
    able = {
        name: SETTINGS
        for name, one in ANALYSES.items()
        if one.needs in model.capabilities and one.reads in (None, "calibration")
    }
    extras = Extras(calibration=calibration_of(model, [*map(grid.document, test)]))
    found = audit_documents(model, grid, np.arange(2), able, token_cap=999, extras=extras)
    assert ("adversary" in found) == (by == "hours" and attention != "none")

    def scores(rows, cap):
        ((_, readings, _),) = model.read(grid, rows, cap)
        sample = Sample(model, [(Extras().document(readings[-1], 0), 1)], SETTINGS, cap)
        return np.concatenate([one.scores(sample)[0] for one in METHODS.values() if one.needs in model.capabilities])

    assert scores(test[:3], 999) == pytest.approx(scores(test[2:3], 1), abs=1e-9)


def test_scaling_and_summaries_are_as_worked_by_hand_from_training_examples_alone():
    values = np.array([[1, np.nan, 3], [np.nan, 5, np.nan], [np.nan, 99, 99]], np.float32)[..., None]
    grid = Grid.of(values, np.empty((3, 0), np.float32), np.zeros((3, 1)), np.array([0, 0, 2]))
    # Filled, the training hours are 1, 1, 3 and 3, 5, 5: a mean of 3 and a variance of 8/3.
    found = summaries(Preparation.fit(grid), values[:2], grid.descriptors[:2])
    assert found[:, :5] * (8 / 3) ** 0.5 + 3 == pytest.approx(np.array([[2, 1, 3, 1, 3], [5] * 5]), abs=1e-5)
    assert found[:, 5] == pytest.approx(np.log([3, 2]))
