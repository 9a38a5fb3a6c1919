"""Any model of series, with no attention."""

import sys

import numpy as np
import pandas as pd
import pytest
import torch

import raysweep
from raysweep.errors import InputError
from tests.series import TASK, events

CODE = """import numpy as np
import torch


def highest(values, descriptors):
    return 1 / (1 + np.exp(5 - np.nan_to_num(values[..., 0]).max(axis=1)))


class Highest(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cut = torch.nn.Parameter(torch.zeros(1))

    def forward(self, values, descriptors):
        return (values[..., 0].nan_to_num(0).amax(dim=1) - self.cut).sigmoid()


def careless(values, descriptors):
    return 1 / (1 + np.exp(-values[..., 0].mean(axis=1)))
"""
EVENTS = events(80)


@pytest.fixture
def swept_with(tmp_path):
    (tmp_path / "plain.py").write_text(CODE)
    torch.save({"cut": torch.full((1,), 5.0)}, tmp_path / "cut.pt")
    EVENTS.to_csv(tmp_path / "events.csv", index=False)

    def sweep(*models, sample=80):
        task = TASK | {"path": "events.csv", "variables": ["lactate", "marker", "pulse"], "models": list(models)}
        (tmp_path / "space.yaml").write_text(repr({"tasks": {"icu": task}, "audit": {"sample": sample}}))
        return raysweep.run(tmp_path / "space.yaml", tmp_path / "out")

    yield sweep
    sys.modules.pop("plain", None)


def test_it_names_the_hour_the_variable_and_the_cell_that_decided(swept_with, tmp_path):
    results = swept_with({"function": "plain:highest"})
    spike = EVENTS.query("patient == 101 and variable == 'lactate' and value == 9")["hour"].astype(int).item()
    tops = {}
    for card in results.manifest.cards:
        row = raysweep.predict(card.trial_id, EVENTS.query("patient == 101"), explain=True, out=tmp_path / "out").iloc[
            0
        ]
        top = np.argmax(row["scores"])
        tops[card.by] = row["starts"][top], row["variables"][top] if "variables" in row else None
        assert row["recommended"]
    assert tops == {"hours": (spike, None), "variables": (0, "lactate"), "cells": (spike, "lactate")}


def test_a_torch_module_gives_what_the_same_function_does(swept_with):
    results = swept_with({"function": "plain:highest"}, {"function": "plain:Highest", "weights": "cut.pt"}, sample=2)
    by_model = results.instances.sort_values(["attention", "doc_id"]).groupby("encoder")["predictions"]
    module, function = (np.stack(rows) for _, rows in by_model)
    assert module == pytest.approx(function, abs=1e-5)
    assert pd.Series(function[:, 0]).round(2).between(0.1, 0.9).sum() == 0


@pytest.mark.parametrize(("name", "message"), [("careless", "NaN marks what was not measured"), ("Highest", "weights")])
def test_a_mistake_is_named(swept_with, name, message):
    with pytest.raises(InputError, match=message):
        swept_with({"function": f"plain:{name}"})
