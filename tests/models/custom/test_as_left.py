"""Models as people leave them, in the state that a notebook leaves torch in."""

import warnings
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from analysis.own_model import Coder
from raysweep.audit import audit_model
from raysweep.models.custom.loading import _load_weights
from raysweep.models.custom.protocol import ModelError
from raysweep.models.fitting import seeded
from raysweep.temporal import explainability

TEXTS = ["fever and a dry cough since Monday, no rash", "pain"]


def coder(**methods):
    with seeded(0):
        return type("Changed", (Coder,), methods)(labels=2, buckets=97, size=4)


def audited(model):
    return audit_model(model, TEXTS, permutations=5, integration_steps=2)


def with_layer(batch_first):
    model = coder(encode=lambda self, embeddings: self.layer(Coder.encode(self, embeddings)))
    width = Coder.encode(model, model.embed(torch.ones(1, 3, dtype=int))).shape[-1]
    with seeded(0):
        model.layer = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(width, 2, 8, batch_first=batch_first), 1, enable_nested_tensor=False
        )
    return model


MIXING = {
    "encode": lambda: with_layer(batch_first=False),
    "embed": lambda: coder(embed=lambda self, ids: (own := Coder.embed(self, ids)) - own.mean(dim=(0, 1))),
    "attend": lambda: coder(attend=lambda self, states: Coder.attend(self, states[:1].expand_as(states))),
    "logits": lambda: coder(
        logits=lambda self, states, attention: Coder.logits(self, states, attention.flip(0).cummax(0)[0])
    ),
}


@pytest.mark.parametrize("method", MIXING)
def test_a_model_that_mixes_a_batchs_documents_is_refused(method):
    with pytest.raises(ModelError, match=rf"must not depend on the others in its batch, and in .*{method}\(\)"):
        audited(MIXING[method]())


def test_the_same_layer_with_its_batch_first_is_audited():
    assert audited(with_layer(batch_first=True))["gradient_tau"].notna().any()


@pytest.mark.parametrize(
    "keep", [lambda x: x, lambda x: [x], lambda x: {"last": (x, 1)}, lambda x: SimpleNamespace(attention=x)]
)
def test_a_model_may_keep_its_last_attention_anywhere(keep):
    def attend(self, states):
        self.last_attention = keep(found := Coder.attend(self, states))
        return found

    (model := coder(attend=attend)).attend(model.encode(model.embed(torch.ones(1, 3, dtype=int))))
    pd.testing.assert_frame_equal(audited(model), audited(coder()))


def test_a_model_may_be_wrapped_for_training():
    with warnings.catch_warnings(action="ignore"):
        wrapped = nn.DataParallel(torch.compile(coder(), backend="eager"))
    pd.testing.assert_frame_equal(audited(wrapped), audited(coder()))


def test_a_model_that_cannot_be_copied_gets_a_message():
    (model := coder()).batches = (text for text in TEXTS)
    with pytest.raises(ModelError, match="copying it raised TypeError"):
        audited(model)


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.", "model.", "module._orig_mod."])
def test_weights_may_be_a_training_loops_checkpoint(tmp_path, prefix):
    weights = {prefix + name: value + 1 for name, value in coder().state_dict().items()}
    torch.save({"epoch": 3, "state_dict": weights}, tmp_path / "a.pt")
    _load_weights(model := coder(), tmp_path / "a.pt")
    assert all(torch.equal(value, weights[prefix + name]) for name, value in model.state_dict().items())


@contextmanager
def default_dtype(kind):
    torch.set_default_dtype(kind)
    try:
        yield
        assert torch.get_default_dtype() == kind
    finally:
        torch.set_default_dtype(torch.float32)


MODES = {
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
    "inference": torch.inference_mode,
    "no gradients": torch.no_grad,
    "doubles": lambda: default_dtype(torch.float64),
    "halves": lambda: default_dtype(torch.bfloat16),
    "another device": lambda: torch.device("meta"),
}


@pytest.mark.parametrize("mode", MODES)
def test_the_callers_mode_changes_nothing(mode):
    model, inputs = coder(), np.random.default_rng(0).normal(size=(40, 3))
    with MODES[mode]():
        found, length = audited(model), explainability(inputs, inputs[:, 0], steps=3).description_length
    pd.testing.assert_frame_equal(found, audited(model))
    assert length == explainability(inputs, inputs[:, 0], steps=3).description_length


def test_a_model_that_was_made_in_inference_mode_is_audited():
    with torch.inference_mode():
        model = coder()
    pd.testing.assert_frame_equal(audited(model), audited(coder()))
