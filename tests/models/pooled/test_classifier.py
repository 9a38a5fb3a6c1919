import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.testing import assert_close

from raysweep.models.batch import Batch
from raysweep.models.pooled import ATTENTION
from raysweep.models.pooled.encoders.base import Embedded
from tests.helpers import EVERY_ENCODER, documents, small_model, word_scores

LENGTHS = [37, 1, 5, 18, 2]


@pytest.mark.parametrize("attention", ATTENTION)
@pytest.mark.parametrize("encoder", [*EVERY_ENCODER, "frozen"])
def test_a_document_does_not_depend_on_its_padding_or_neighbours(encoder, attention):
    # Enough documents that the BiLSTM takes one route for all together, and its other for each alone.
    model, texts = small_model(encoder, attention), documents(LENGTHS * 2)
    together = model(Batch.of(texts))
    assert_close(together, torch.cat([model(Batch.of([text])) for text in texts]))
    batch = Batch.of(texts)
    noisy = Batch(torch.cat([batch.ids.masked_fill(~batch.mask, 9), torch.full((len(texts), 3), 7)], 1), batch.lengths)
    assert_close(model(noisy), together)


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("fused", [False, True])
def test_bilstm_equals_a_packed_lstm_in_states_and_gradients(fused, scaled):
    model, batch = small_model("bilstm", "none"), Batch.of(documents(LENGTHS))
    ours, packed = model.encoder, nn.LSTM(7, 10, bidirectional=True, batch_first=True).double()
    pairs = [
        (parameter, getattr(packed, name + suffix))
        for lstm, suffix in ((ours.rightward, ""), (ours.leftward, "_reverse"))
        for name, parameter in lstm.named_parameters()
    ]
    for own, theirs in pairs:
        theirs.data = own.data.clone()
    generator = torch.Generator().manual_seed(0)
    scale = torch.rand(batch.ids.shape, generator=generator, dtype=torch.float64).requires_grad_()
    vectors = model.embedding.weight
    inputs = vectors[batch.ids] * (scale[..., None] if scaled else 1)
    output, (final, _) = packed(pack_padded_sequence(inputs, batch.lengths, batch_first=True, enforce_sorted=False))
    expected = pad_packed_sequence(output, batch_first=True)[0]

    states = ours(Embedded(vectors, batch.ids, batch.mask, scale if scaled else None), fused=fused)
    found = states.dense() * batch.mask[..., None]
    assert_close(found, expected)
    assert_close(ours.pool(states, batch.mask), torch.cat(list(final), dim=1))
    direction = torch.randn(expected.shape, generator=generator, dtype=torch.float64)
    shared = [vectors, scale] if scaled else [vectors]
    assert_close(
        torch.autograd.grad(found, shared + [own for own, _ in pairs], direction),
        torch.autograd.grad(expected, shared + [theirs for _, theirs in pairs], direction),
    )


def test_cnn_equals_plain_convolutions():
    model, batch = small_model("cnn", "none"), Batch.of(documents([13]))
    inputs = model.embedding(batch.ids).transpose(1, 2)
    expected = torch.cat([layer(inputs) for layer in model.encoder.convolutions], dim=1).relu().transpose(1, 2)
    assert [layer.kernel_size[0] for layer in model.encoder.convolutions] == [1, 3, 5, 7]
    assert_close(model.encode(batch).dense(), expected)
    assert_close(model(batch), model.head(expected.amax(dim=1)))


def test_projection_without_attention_is_the_mean():
    model, batch = small_model("projection", "none"), Batch.of(documents([13]))
    assert_close(model(batch), model.head(model.encoder.linear(model.embedding(batch.ids)).relu().mean(dim=1)))


@pytest.mark.parametrize("attention", ["additive", "dot", "logodds", "uniform"])
def test_attention_follows_its_formula(attention):
    model, batch = small_model("projection", attention), Batch.of(documents([13]))
    states, layer = model.encode(batch), model.attention
    h = states.dense()[0]
    scores = {
        "additive": lambda: torch.tanh(h @ layer.inner.weight.T + layer.inner.bias) @ layer.query.weight[0],
        "dot": lambda: h @ layer.query.weight[0] / math.sqrt(20),
        "logodds": lambda: torch.tensor(word_scores()).float().double()[batch.ids[0]],
        "uniform": lambda: torch.zeros(13).double(),
    }[attention]()
    assert_close(model.attend(states, batch)[0], scores.softmax(0))
    assert_close(model(batch)[0], model.head(scores.softmax(0) @ h))


def test_log_odds_skip_words_outside_the_regression_unless_there_are_no_others():
    model, batch = small_model("cnn", "logodds"), Batch.of([np.array([1, 2, 9]), np.array([1, 3])])
    model.attention.word_scores[0] = 1  # among word pieces, the padding's id is a real one
    assert model.attend(model.encode(batch), batch).tolist() == [[0, 0, 1], [0.5, 0.5, 0]]


def test_pretrained_vectors_replace_only_the_words_that_they_have():
    model = small_model("cnn", "dot")
    before = model.embedding.weight.detach().clone()
    vectors = np.full(before.shape, np.nan)
    vectors[4] = 2
    model.start_from(vectors=vectors)
    before[4] = 2
    assert_close(model.embedding.weight.detach(), before)
