import math

import numpy as np
import pytest
import torch
from scipy.special import expit
from scipy.stats import entropy
from torch.testing import assert_close

from raysweep.models.fitting import seeded
from raysweep.temporal import CELLS
from raysweep.temporal.autoencoder import (
    PRIOR_FLOOR,
    Autoencoder,
    Design,
    MinimalRNN,
    Observer,
    Terms,
    log_prior,
    unexplained,
)


def new_model(**keys):
    with seeded(0):
        return Autoencoder(Design(variables=5, dimensions=3, decoder_size=7, observer_size=11, window=2, **keys))


def some_inputs(seed=0):
    return torch.randn(2, 13, 5, generator=torch.Generator().manual_seed(seed))


def test_the_minimal_cell_by_hand():
    cell = MinimalRNN(1, 1)
    values = {"candidate.weight": [[2.0]], "candidate.bias": [-1.0], "gate_from_state.weight": [[3.0]]}
    values |= {"gate_from_candidate.weight": [[0.5]], "gate_from_candidate.bias": [0.25]}
    cell.load_state_dict({name: torch.tensor(value) for name, value in values.items()})
    z1, z2 = math.tanh(2 * 1 - 1), math.tanh(2 * -0.5 - 1)
    h1 = (1 - expit(0.5 * z1 + 0.25)) * z1
    u2 = expit(3 * h1 + 0.5 * z2 + 0.25)
    assert cell(torch.tensor([[[1.0], [-0.5]]])).flatten().tolist() == pytest.approx([h1, u2 * h1 + (1 - u2) * z2])


def hand_observer(q="share"):
    """α = (¼, ¾) and W = ((4, −4), (8, 0)), so P = ((1, −3), (2, 0))."""
    observer = Observer(variables=2, dimensions=2, size=3, q=q).requires_grad_(False)
    observer.scorer[2].weight.zero_()
    observer.scorer[2].bias.copy_(torch.tensor([0, math.log(3)]))
    observer.linear.weight.copy_(torch.tensor([[2.0, -2], [4, 0]]))
    observer.linear.bias.copy_(torch.tensor([0.5, 0]))
    return observer


@pytest.mark.parametrize(
    ("q", "expected"), [("share", [[0.25, 0.75], [1, 0]]), ("softmax", [[expit(-2), expit(2)], [expit(2), expit(-2)]])]
)
def test_the_observer_and_both_complexities_by_hand(q, expected):
    observer, beta = hand_observer(q), np.array([[0.9, 0.1], [0.5, 0.5]])
    estimate, attention = observer(torch.tensor([[2.0, 1.0]]))
    assert estimate[0].tolist() == pytest.approx([2 - 3 + 0.5, 4])
    assert observer.distributions(attention)[0].numpy() == pytest.approx(np.array(expected))
    assert observer.complexity(attention, None).item() == pytest.approx(entropy(expected, axis=1).mean())
    aware = (entropy(expected, axis=1) + entropy(expected, beta, axis=1)).mean()  # equation 10: H + KL
    assert observer.complexity(attention, torch.tensor(beta).float().log()).item() == pytest.approx(aware)


def test_an_empty_variable_gets_neither_attention_nor_prior():
    observer = hand_observer()
    observer.active[1] = False
    assert observer.distributions(observer(torch.ones(1, 2))[1])[0].tolist() == [[1, 0], [1, 0]]
    beta = log_prior(np.array([[1, 1, 0]]), np.array([True, False, True])).exp()[0, [0, 2]]
    assert beta.tolist() == pytest.approx(np.array([1 + PRIOR_FLOOR, PRIOR_FLOOR]) / (1 + 2 * PRIOR_FLOOR))


def test_the_fit_by_hand_gains_nothing_from_shrinking():
    outputs, estimate = torch.tensor([[0.0, 10], [2, 30]]), torch.tensor([[1.0, 10], [2, 20]])
    for scale in (1, 0.1):
        assert unexplained(scale * outputs, scale * estimate).item() == pytest.approx(
            (0.5 / 1 + 50 / 100) / 2, rel=1e-3
        )


@pytest.mark.parametrize(("loss", "total"), [("corrected", 1 + 2 + 10 * 4), ("literal", 1 + 10 * (2 + 4))])
def test_the_loss_terms_follow_their_equations(loss, total):
    model, inputs = new_model(loss=loss), some_inputs()
    terms = model.terms(inputs, torch.ones(2, 13, dtype=torch.bool), None)
    embeddings = model.encoder(inputs)
    errors, misses = (model.decoder(embeddings) - inputs) ** 2, (model.observer(inputs)[0] - embeddings) ** 2
    if loss == "literal":
        expected = errors.sum(dim=(1, 2)).mean() / (13 * 3), misses.sum(dim=(1, 2)).mean() / 2
    else:
        expected = errors.mean(), (misses / embeddings.var(dim=(0, 1), correction=0)).mean()
    assert_close((terms.reconstruction, terms.fit), expected, rtol=1e-3, atol=0)
    assert model.loss(Terms(1, 2, 4), 10) == total


@pytest.mark.parametrize("cell", CELLS)
def test_no_embedding_or_reconstruction_depends_on_a_later_hour(cell):
    model, inputs = new_model(cell=cell), some_inputs()
    altered = torch.cat([inputs[:, :6], some_inputs(1)[:, 6:]], dim=1)
    for stage in (model.encoder, lambda values: model.decoder(model.encoder(values))):
        assert torch.equal(stage(inputs)[:, :6], stage(altered)[:, :6])
        assert not torch.allclose(stage(inputs)[:, 6], stage(altered)[:, 6])


def test_the_decoder_attends_to_its_window_alone():
    decoder, embeddings = new_model().decoder, some_inputs()[..., :3].requires_grad_()
    (gradient,) = torch.autograd.grad(decoder.context(embeddings)[0, 7].sum(), embeddings)
    assert gradient[0].abs().sum(dim=1).nonzero().flatten().tolist() == [5, 6, 7]
    assert_close(decoder.context(embeddings)[:, 0], embeddings[:, 0])


def test_the_decoder_never_sees_the_inputs():
    model, rebuilt = new_model(), []
    model.encoder.candidate.weight.data[:, 4] = 0  # the encoder is now blind to the last variable
    model.decoder.register_forward_hook(lambda module, given, output: rebuilt.append(output))
    for shift in (0, 9):
        model.terms(some_inputs() + shift * (torch.arange(5) == 4), torch.ones(2, 13, dtype=torch.bool), None)
    assert torch.equal(*rebuilt)


@pytest.mark.parametrize("keys", [{"cell": cell} for cell in CELLS] + [{"q": "softmax", "loss": "literal"}])
def test_padding_changes_nothing(keys):
    model, inputs = new_model(**keys), some_inputs()
    mask = torch.arange(13) < torch.tensor([[9], [1]])
    tight = model.terms((inputs * mask[..., None])[:, :9], mask[:, :9], None)
    assert_close(model.terms(inputs + 50 * ~mask[..., None], mask, None), tight)
    assert_close(model.encoder(inputs)[1, :1], model.encoder(inputs[1:, :1])[0])
