"""What goes wrong on a GPU and never on a CPU. Those that take `gpu` run on a real one too."""

import time
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from analysis.own_model import Coder
from raysweep import device_check
from raysweep.audit import audit_model
from raysweep.device_check import FINE_TUNED, MODELS, Sizes, fit_of
from raysweep.models import devices
from raysweep.models.devices import MOST_RNN_STEPS
from raysweep.models.fitting import seeded
from raysweep.temporal import explainability
from tests.cuda import counts
from tests.cuda.simulated import NAME
from tests.helpers import documents, small_model, some
from tests.tables import hourly_space, note_rows, run, save_small_transformer, tiny_space

SMALL = Sizes(
    batch=4, batches=3, tokens=20, hidden=16, transformer_hidden=8, transformer_layers=1, transformer_tokens=20
)
TEXTS = ["fever and a dry cough since Monday, no rash", "well", "pain in the chest"]


class Recurrent(Coder):
    def __init__(self, kind=nn.LSTM):
        with seeded(0):
            super().__init__(2, 97, 6)
            self.rnn = kind(6, 6, num_layers=2, dropout=0.5, batch_first=True)

    def encode(self, embeddings):
        return self.rnn(embeddings)[0]


def assert_same_audit(found, wanted):
    columns = ["max_attention", "gradient_tau", "max_gradient", "permutation_delta", "adversary_jsd"]
    pd.testing.assert_frame_equal(found[columns], wanted[columns], rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_a_step_waits_for_the_device_at_most_once(simulated, name):
    operators, synchronisations = counts.a_step(name, replace(counts.SIZES, tokens=40, transformer_tokens=300))
    assert synchronisations <= 1
    assert operators < 1300


@pytest.mark.parametrize("moment", ["backward", "step"])
@pytest.mark.parametrize("name", ["notes: cnn", "embedding: gru"])
def test_a_neighbours_brief_use_of_memory_changes_nothing(simulated, monkeypatch, name, moment):
    wanted, fit, pauses = fit_of(name, NAME, SMALL), fit_of(name, NAME, SMALL), []

    def leave(seconds):
        pauses.append(seconds)
        simulated.neighbour *= len(pauses) < 3

    def arriving(work):
        def call(*arguments):
            found = work(*arguments)
            simulated.neighbour = simulated.neighbour if pauses else simulated.memory
            return found

        return call

    monkeypatch.setattr(time, "sleep", leave)
    if moment == "step":
        fit.accumulate_gradients = arriving(fit.accumulate_gradients)
    else:
        fit.optimiser.zero_grad = arriving(fit.optimiser.zero_grad)
    fit.run_epoch()
    wanted.run_epoch()
    assert pauses == [1, 2, 4]
    torch.testing.assert_close(fit.best_weights, wanted.best_weights, rtol=0, atol=0)
    assert name.startswith("embedding") or fit.token_cap.tokens == wanted.token_cap.tokens


def test_memory_that_never_comes_is_an_error_that_says_what_to_do(simulated, monkeypatch):
    fit = fit_of("notes: projection", NAME, SMALL)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    simulated.neighbour = simulated.memory
    with pytest.raises(devices.NoRoom, match="gpus_per_trial"):
        fit.accumulate_gradients(np.arange(4))


def test_a_users_rnn_keeps_cudnn_and_drops_nothing(simulated):
    wanted = audit_model(Recurrent(), TEXTS, permutations=5, integration_steps=2)
    assert_same_audit(audit_model(Recurrent().to(NAME), TEXTS, permutations=5, integration_steps=2), wanted)
    assert simulated.operators["cudnn_rnn_backward"] > 0 == simulated.operators["native_rnn"]


@pytest.mark.parametrize("kind", [nn.GRU, type("WeightDropped", (nn.LSTM,), {})])
def test_a_users_rnn_is_audited_alike_whatever_precision_they_have_set(gpu, kind):
    wanted = audit_model(Recurrent(kind), TEXTS, permutations=5, integration_steps=2)
    backends, seen = torch.backends, set()

    def precisions():
        return tuple(part.fp32_precision for part in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn))

    model = Recurrent(kind).to(gpu)
    model.rnn.register_forward_hook(lambda *_: seen.add(precisions()))
    with backends.flags(fp32_precision="tf32"):
        backends.cudnn.conv.fp32_precision, backends.cudnn.rnn.fp32_precision = "tf32", "ieee"
        before = precisions()
        assert_same_audit(audit_model(model, TEXTS, permutations=5, integration_steps=2), wanted)
        assert precisions() == before
    assert seen == {("ieee",) * 3}


def test_a_device_with_no_float64_can_be_audited_on(simulated):
    wanted, simulated.has_float64 = audit_model(Recurrent(), TEXTS, permutations=5, integration_steps=2), False
    for linear in (None, False):
        found = audit_model(
            Recurrent().to(NAME), TEXTS, permutations=5, integration_steps=2, search_steps=3, linear=linear
        )
        assert_same_audit(wanted.assign(**found), wanted)


def test_a_sequence_may_be_longer_than_cudnn_takes(gpu):
    model, texts = small_model("bilstm", "dot", dtype=torch.float32), documents([MOST_RNN_STEPS + 9])
    wanted = model.logits_of(texts, 100)
    assert model.to(gpu).logits_of(texts, 100) == pytest.approx(wanted, rel=1e-3)
    long_note = [" ".join(["pain", "rash"] * (MOST_RNN_STEPS // 2 + 1))]
    assert len(audit_model(Recurrent(nn.LSTM).to(gpu), long_note, analyses=[])) == 2  # its labels


def test_explainability_takes_patients_on_the_device(gpu):
    inputs, patients = torch.randn(40, 3, generator=torch.Generator().manual_seed(0)), torch.arange(40) // 2
    wanted, found = (
        explainability(inputs.to(device), inputs[:, 0].to(device), patients=patients.to(device), steps=3)
        for device in ("cpu", gpu)
    )
    assert found.description_length == wanted.description_length


def test_fine_tuning_alone_uses_bfloat16_with_fused_attention(gpu):
    fit, seen = fit_of(FINE_TUNED, gpu, SMALL), []
    network = fit.model.pretrained.network
    fit.predictions(np.arange(2))
    network.encoder.layer[0].intermediate.dense.register_forward_hook(lambda _, __, output: seen.append(output.dtype))
    fit.accumulate_gradients(np.arange(4))
    fit.predictions(np.arange(2))
    fit.model.pretrained.trains_in_bfloat16 = False
    fit.accumulate_gradients(np.arange(4))
    assert seen == [torch.bfloat16, torch.float32, torch.float32]
    assert network.config._attn_implementation == "sdpa"


def test_a_decoder_keeps_its_own_mask(gpu):
    from tests.classifiers import small_classifier

    model, texts = small_model("transformer", "dot", dtype=torch.float32), documents([20, 6])
    network = small_classifier("gpt2", hidden_size=20)[0].transformer
    model.encoder = type(model.encoder)(network, opening=[], closing=[], window=9, frozen=False)
    wanted = model.logits_of(texts, 100)
    assert deepcopy(model).to(gpu).logits_of(texts, 100) == pytest.approx(wanted, abs=1e-4)


def test_the_command_finds_a_gpu_that_agrees_and_one_that_does_not(simulated, monkeypatch):
    monkeypatch.setattr(device_check, "Sizes", lambda: SMALL)
    monkeypatch.setattr(device_check, "_LEAST_SECONDS", 0)
    assert "numbers match the CPU's" in run("gpu")
    monkeypatch.setattr(device_check, "MODELS", ["notes: projection"])
    linear = nn.functional.linear
    monkeypatch.setattr(
        nn.functional, "linear", lambda x, *rest: linear(x.bfloat16().float() if x.is_cuda else x, *rest)
    )
    assert "do NOT match the CPU's for notes: projection" in run("gpu", expect=1)


@pytest.mark.parametrize(("card", "advice"), [((7, 0), "+cu126"), ((6, 0), "+cu126"), ((12, 0), "a later PyTorch")])
def test_a_card_with_no_kernels_is_found_before_any_trial(simulated, monkeypatch, tmp_path, card, advice):
    properties = torch.cuda.get_device_properties()
    properties.major, properties.minor = card
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda: properties)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_86", "sm_90a", "sm_100"])
    command = "tune", "--space", tiny_space(tmp_path, audit={"analyses": []}), "--out", tmp_path / "out"
    assert advice in run(*command, expect=2)
    assert not (tmp_path / "out/parts/trial").exists()
    if card == (7, 0):
        run(*command, "--set", "resources.gpus_per_trial=0")


def test_a_sweep_of_every_kind_of_trial_gives_the_cpus_tables(simulated, monkeypatch, tmp_path):
    import raysweep
    from raysweep.families import encoder, frozen_states
    from raysweep.models.pretrained.encoder import Transformer
    from tests import series

    save_small_transformer(tmp_path / "bert")
    series.events(80).to_csv(tmp_path / "events.csv", index=False)
    hourly_space(tmp_path)
    bert, hours = {"transformer": "bert", "window": 16}, {"source": "hourly", "path": "hours.csv", "group": "patient"}
    tasks = {
        "ward": {"path": "notes.csv", "text": "text", "labels": ["sick"], "group": "patient"},
        "icu": series.TASK | {"path": "events.csv"},
        "embedding": hours | {"time": "hour", "outcome": "died", "prior": "prior.yaml"},
    }
    space = tiny_space(
        tmp_path,
        note_rows(80),
        tasks=tasks,
        notes={"encoders": ["cnn", bert, bert | {"frozen": False}], "epochs": 1, "learning_rate": 0.001},
        series={"encoders": "retain", "attention": "additive", "epochs": 1, "hidden_size": 8},
        temporal={"lambda_aware": [1], "lambda_agnostic": [], "lambda_shuffled": [], "folds": 2, "epochs": 1},
        audit={"analyses": ["erasure"], "sample": 2, "integration_steps": 1},
        challenge={"encoders": "bert", "lambda_adversary": [0]},
        shortcuts={"kinds": "single", "encoders": "bert"},
        retrain={"steps": 2, "methods": "attention", "encoders": "cnn"},
        resources={"bfloat16": False},
    )
    monkeypatch.setattr(frozen_states, "_PACK_TOKENS", 300)
    caps, moves, encode, move = [], [], encoder._encode, Transformer.to

    def watched(packs, env_of):
        caps.append((env_of(packs[0][0]).token_cap, len(packs)))
        with monkeypatch.context() as patch:
            patch.setattr(Transformer, "to", lambda self, device: moves.append(device) or move(self, device))
            encode(packs, env_of)

    monkeypatch.setattr(encoder, "_encode", watched)
    run("tune", "--space", space, "--out", tmp_path / "cpu", "--set", "resources.gpus_per_trial=0")
    run("tune", "--space", space, "--out", tmp_path / "gpu")
    assert (moves, caps[0][0], caps[1][0] // 32_768) == (["cpu", NAME], 32_768, 15)
    assert caps[1][1] > 3
    wanted, found = (raysweep.open_results(str(tmp_path / name)) for name in ("cpu", "gpu"))
    assert set(found.trials.query("encoder not in ('bow', 'summary')")["device"]) == {NAME}
    for table in ("trials", "challenges", "shortcuts", "retrain_steps", "temporal", "controls"):
        here, there = (one.table(table).drop(columns=["seconds", "device"]) for one in (wanted, found))
        pd.testing.assert_frame_equal(there, here.iloc[some(range(len(here)))], atol=2e-3)
    assert np.stack(found.instances["log_odds"]) == pytest.approx(np.stack(wanted.instances["log_odds"]), abs=1e-3)
