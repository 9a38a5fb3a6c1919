"""A GPU gives what the CPU gives. These need torch, NumPy, SciPy, scikit-learn and safetensors, and no Ray or spaCy."""

from copy import deepcopy

import numpy as np
import pytest
import torch

from raysweep.audit.analyses import ANALYSES
from raysweep.audit.documents import Extras
from raysweep.audit.run import audit_documents
from raysweep.models.fitting import seeded
from raysweep.models.pooled import ATTENTION
from raysweep.models.pooled.guided import AdversaryFit, GuidedCorpus, diagnostic_mlp
from raysweep.models.pooled.training import ClassifierFit, TrainingSettings
from raysweep.temporal import CELLS
from raysweep.temporal.autoencoder import Autoencoder, Design
from raysweep.temporal.evaluation import embed
from raysweep.temporal.training import AutoencoderFit, AutoencoderSettings
from raysweep.units.stays import Stays
from tests.helpers import (
    EVERY_ENCODER,
    SETTINGS,
    distinct_words,
    documents,
    held_out,
    keyword_corpus,
    small_model,
    some,
    word_scores,
)

CORPUS = keyword_corpus(200)


@pytest.fixture
def gpu(monkeypatch):
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)  # as a sweep's workers have it
    return torch.device("cuda")


def after_an_epoch(make_fit, model, device):
    """The epoch's scores, with a restart from a checkpoint in the middle."""
    first, second = (make_fit(deepcopy(model).to(device)) for _ in range(2))
    first.run_epoch()
    second.resume(first.checkpoint())
    return second, {name: value for name, value in second.run_epoch().items() if name != "seconds"}


@pytest.mark.parametrize("attention", ATTENTION)
@pytest.mark.parametrize("encoder", EVERY_ENCODER)
def test_classifiers_train_alike(gpu, encoder, attention):
    def make_fit(model):
        return ClassifierFit(model, CORPUS, TrainingSettings(), seed=0, token_cap=400)

    model = small_model(encoder, attention, labels=1, dtype=torch.float32)
    (here, wanted), (there, found) = (after_an_epoch(make_fit, model, device) for device in ("cpu", gpu))
    assert found["train_loss"] == pytest.approx(wanted["train_loss"], rel=1e-3)
    assert there.predictions(CORPUS.rows("test")) == pytest.approx(here.predictions(CORPUS.rows("test")), abs=2e-3)


@pytest.mark.parametrize("test", ["adversary", "diagnostic"])
def test_challengers_train_alike(gpu, test):
    guide = small_model("bilstm", "additive", labels=1, seed=1)

    def make_fit(model):
        corpus = GuidedCorpus.of(CORPUS, deepcopy(guide).to(model.device), 400)
        if test == "adversary":
            return AdversaryFit(model, corpus, TrainingSettings(), strength=0.005, seed=0, token_cap=400)
        return ClassifierFit(model, corpus, TrainingSettings(), seed=0, token_cap=400)

    with seeded(0):
        fresh = diagnostic_mlp(guide.architecture, imposed=True).double()
    model = small_model("bilstm", "additive", labels=1) if test == "adversary" else fresh
    wanted, found = (after_an_epoch(make_fit, model, device)[1] for device in ("cpu", gpu))
    assert found == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize("cell", CELLS)
def test_autoencoders_train_alike(gpu, cell):
    rng = np.random.default_rng(0)
    stays = Stays(rng.normal(size=(120, 4)).astype(np.float32), np.arange(0, 121, 6), np.zeros(120))

    def make_fit(model):
        settings = AutoencoderSettings(epochs=3, batch_size=5, learning_rate=0.005)
        membership = np.array([[1, 1, 0, 0], [0, 0, 1, 1]], bool)
        return AutoencoderFit(model, stays, stays, settings, strength=1, membership=membership, seed=0)

    with seeded(0):
        model = Autoencoder(Design(variables=4, dimensions=2, cell=cell))
    (here, wanted), (there, found) = (after_an_epoch(make_fit, model, device) for device in ("cpu", gpu))
    assert found == pytest.approx(wanted, rel=1e-2)
    assert embed(there.model, stays) == pytest.approx(embed(here.model, stays), abs=1e-2)


@pytest.mark.parametrize(("labels", "attention"), [(1, "additive"), (3, "additive"), (3, "labelwise")])
@pytest.mark.parametrize("encoder", EVERY_ENCODER)
def test_every_audit_agrees(gpu, encoder, labels, attention):
    texts = distinct_words(29, 22, 17, 1)
    scores = np.tile(word_scores(), (labels, 1)) if attention == "labelwise" else word_scores()
    extras = Extras(
        word_scores=scores, evidence=np.array([[0, 0, 3, 5]]), explanations=np.array([[0, 0, 3, 5, 0, 1.0]])
    )
    requests, model = (
        dict.fromkeys(ANALYSES.keys() - {"specials"}, SETTINGS),
        small_model(encoder, attention, labels).requires_grad_(False),
    )
    wanted, found = (
        audit_documents(model.to(device), held_out(texts, labels), np.arange(4), requests, token_cap=200, extras=extras)
        for device in ("cpu", gpu)
    )
    for results in (wanted, found):
        results["explanations"] = results["explanations"][0]["explained"]
    for name in requests:
        for here, there in some(zip(wanted[name], found[name], strict=True)):
            for column in some(column for column in here if not column.endswith(("positions", "weights"))):
                expected = pytest.approx(np.array(here[column], float), rel=2e-3, abs=1e-4, nan_ok=True)
                assert np.array(there[column], float) == expected, column


def test_a_stored_bilstm_has_gradients_in_float32(gpu):
    """cuDNN refuses an LSTM's backward pass in evaluation mode."""
    model, texts = small_model("bilstm", "dot", dtype=torch.float32).eval().requires_grad_(False), documents([90, 61])

    def importances(device):
        return model.to(device).gradients(texts).importances()

    wanted = importances("cpu")
    assert wanted.max() > 0
    assert importances(gpu) == pytest.approx(wanted, rel=1e-2, abs=1e-4 * wanted.max())
