import numpy as np
import pytest
import torch
from torch.testing import assert_close

from raysweep.audit.run import audit_documents
from raysweep.families import frozen_states
from raysweep.families.frozen_states import FrozenCorpus
from raysweep.models.batch import Batch
from raysweep.models.pooled.training import ClassifierFit, TrainingSettings
from raysweep.models.pretrained import encoder as transformer
from tests.helpers import SETTINGS, documents, held_out, keyword_corpus, merged, small_model


def test_windows_equal_the_network_run_on_each():
    model, (text,) = small_model("transformer", "none"), documents([17])
    windows = [torch.tensor([[2, *text[start : start + 7], 3]]) for start in (0, 7, 14)]
    wanted = torch.cat([model.encoder.network(ids).last_hidden_state[:, 1:-1] for ids in windows], dim=1)
    assert_close(model.train().encode(Batch.of([text])).dense(), wanted)


def test_encoding_again_in_the_backward_pass_changes_no_gradient(monkeypatch):
    def importances():
        return small_model("transformer", "additive").gradients(documents([40, 11])).importances(flowing=True)

    held = importances()
    monkeypatch.setattr(transformer, "_MOST_PIECES_HELD", 0)
    assert importances() == pytest.approx(held)


def test_a_note_of_20000_tokens_is_read_to_both_ends():
    model, (text,) = small_model("frozen", "labelwise", labels=2, dtype=torch.float32), documents([20_000])
    requests = dict.fromkeys(["attention", "gradient", "adversary"], SETTINGS)
    rows = merged(audit_documents(model, held_out([text]), np.arange(1), requests, token_cap=4096))
    assert len(rows) == 2
    for row in rows:
        assert len(row["attention_profile"]) == 20_000
        assert row["attention_profile"].min() > 0
        assert row["gradient_profile"][[0, -1]].min() > 0


def trained(encoder, corpus, epochs=2):
    model = small_model(encoder, "labelwise", labels=1, sharpen=1)
    fit = ClassifierFit(model, corpus, TrainingSettings(learning_rate=0.02), seed=0, token_cap=500)
    for _ in range(epochs):
        fit.run_epoch()
    return fit


@pytest.mark.parametrize("encoder", ["frozen", "transformer"])
def test_only_fine_tuning_moves_and_keeps_the_pretrained_weights(encoder):
    name, fit = "encoder.network.encoder.layer.0.output.dense.weight", trained(encoder, keyword_corpus(100), 1)
    moved = (fit.model.state_dict()[name] - small_model(encoder, "none").state_dict()[name]).abs().max()
    assert (name in fit.best_arrays()) == (encoder == "transformer") == (moved > 0)
    assert moved <= 2 * 2.1e-5  # two of Adam's steps, at the transformer's own rate
    resumed = trained(encoder, fit.corpus, 0)
    resumed.resume(fit.checkpoint())
    assert resumed.run_epoch()["train_loss"] == fit.run_epoch()["train_loss"]


def test_cached_states_change_no_result_and_are_read_once_an_epoch(monkeypatch):
    monkeypatch.setattr(frozen_states, "_PACK_TOKENS", 60)
    corpus, encoder, reads = keyword_corpus(150), small_model("frozen", "none").encoder, []

    def read(rows):
        reads.append(rows)
        return encoder.encode_pack(corpus, rows, 500)

    cached, live = (trained("frozen", FrozenCorpus.of(corpus, source), 1) for source in (read, lambda rows: None))
    assert len(reads) > 2 * frozen_states._PACKS_IN_MEMORY
    assert sorted(np.concatenate(reads)) == np.flatnonzero(corpus.splits < 2).tolist()
    assert cached.corpus.states_of.cache_info().currsize == frozen_states._PACKS_IN_MEMORY
    monkeypatch.setattr(cached.model.encoder, "forward", None)
    assert cached.predictions(corpus.rows("test")) == pytest.approx(live.predictions(corpus.rows("test")), abs=1e-9)
