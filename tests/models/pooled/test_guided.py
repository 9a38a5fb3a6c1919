from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import jensenshannon
from scipy.stats import entropy

from raysweep.models.batch import Batch
from raysweep.models.fitting import seeded
from raysweep.models.pooled.guided import AdversaryFit, GuidedCorpus, diagnostic_mlp
from raysweep.models.pooled.training import ClassifierFit, TrainingSettings
from tests.helpers import keyword_corpus, small_model

CORPUS, ROWS = keyword_corpus(500), np.array([4, 9, 14, 19])


def attention_and_output(model, row):
    batch = Batch.of([CORPUS.document(row)])
    return model.attend(model.encode(batch), batch)[0].detach().numpy(), model(batch).sigmoid().item()


def adversary(guide, strength, encoder="projection"):
    model, corpus = small_model(encoder, "additive", labels=1, seed=7, sharpen=1), GuidedCorpus.of(CORPUS, guide, 100)
    return AdversaryFit(model, corpus, TrainingSettings(learning_rate=0.02), strength=strength, seed=0, token_cap=1000)


def test_the_adversarys_loss_equals_scipy_on_unpadded_documents():
    guide = small_model("bilstm", "dot", labels=1)
    fit, wanted = adversary(guide, 0.3, "cnn"), []
    for row in ROWS:
        (own, output), (other, target) = attention_and_output(fit.model, row), attention_and_output(guide, row)
        wanted.append((abs(output - target), entropy(own, other), jensenshannon(own, other) ** 2))
    delta, kl, jsd = np.transpose(wanted)
    assert fit.mean_loss(ROWS).item() == pytest.approx(np.mean(delta - 0.3 * kl), rel=1e-4)
    assert np.stack([*fit.distances(ROWS)[1].values()]) == pytest.approx(np.stack([delta, kl, jsd]), rel=1e-4)


def test_a_larger_lambda_drives_the_adversarys_attention_away():
    honest = ClassifierFit(
        small_model("projection", "additive", labels=1),
        CORPUS,
        TrainingSettings(learning_rate=0.02),
        seed=0,
        token_cap=1000,
    )
    scores = []
    for _ in range(6):
        honest.run_epoch()
    for strength in (0, 0.5):
        fit = adversary(honest.model, strength)
        scores.append([fit.run_epoch() for _ in range(8)][-1])
    assert scores[0]["validation_delta"] < 0.05
    assert scores[1]["validation_jsd"] > scores[0]["validation_jsd"] + 0.1


def test_the_diagnostic_mlp_pools_each_word_by_the_guides_attention():
    guide = small_model("bilstm", "additive", labels=1)
    with seeded(0):
        model = diagnostic_mlp(replace(guide.architecture, encoder="projection"), imposed=True).double()
    found = model(Batch.from_corpus(GuidedCorpus.of(CORPUS, guide, 100), ROWS))
    for row, logit in zip(ROWS, found, strict=True):
        words = model.encoder.linear(model.embedding(torch.tensor(CORPUS.document(row)))).tanh()
        wanted = model.head(torch.tensor(attention_and_output(guide, row)[0]) @ words)
        assert logit.item() == pytest.approx(wanted.item(), abs=1e-6)
